# What runs in the rig's guests: the adapters' module and two programs. Plain `make` leaves it out,
# since it needs a kernel's headers.

LINUX := tests/fabric/rig/linux
LINUX_BUILD := $(BUILD)/rig/linux
# The newest Linux 6.1 that has both its image and its headers here. Guests boot the release that
# the module was built for.
GUEST_KERNEL ?= $(shell for release in $(patsubst /boot/vmlinuz-%,%,$(wildcard /boot/vmlinuz-6.1.*)); \
	do test -d /lib/modules/$$release/build && echo $$release; done | sort -V | tail -1)

.PHONY: rig-linux test-linux-hosts FORCE
rig-linux: $(LINUX_BUILD)/pump $(LINUX_BUILD)/probe $(LINUX_BUILD)/release
	@if test -n '$(GUEST_KERNEL)'; then $(MAKE) $(LINUX_BUILD)/simhca.ko; else \
		rm -f $(LINUX_BUILD)/simhca.ko; \
		echo "No Linux 6.1 has both its image and its headers here: its tests will be skipped."; fi

$(LINUX_BUILD)/pump $(LINUX_BUILD)/probe: $(LINUX_BUILD)/%: $(LINUX)/programs/%.c $(LINUX)/frame.h
	@mkdir -p $(@D)
	$(RIG_CC) -o $@ $<

$(LINUX_BUILD)/release: FORCE
	@mkdir -p $(@D)
	@echo '$(GUEST_KERNEL)' | cmp -s - $@ || echo '$(GUEST_KERNEL)' >$@

# Kbuild writes beside the sources, so it gets a copy; and it must not inherit our variables.
$(LINUX_BUILD)/simhca.ko: $(wildcard $(LINUX)/module/*) $(LINUX)/frame.h $(LINUX_BUILD)/release
	rm -rf $(@D)/module
	mkdir $(@D)/module
	cp $^ $(@D)/module
	MAKEFLAGS= make -s -C /lib/modules/$(GUEST_KERNEL)/build M=$(abspath $(@D)/module) \
		KCFLAGS='$(WERROR)' CONFIG_DEBUG_INFO_BTF_MODULES= modules
	cp $(@D)/module/simhca.ko $@

# make test-linux-hosts TAKEOVER=40
TAKEOVER ?= 20
test-linux-hosts: all rig-linux
	@rm -f $(LINUX_BUILD)/figures
	@RIG_TAKEOVER=$(TAKEOVER) RIG_FIGURES=$(abspath $(LINUX_BUILD))/figures \
		$(RIG_PYTHON) tests/run.py test_linux_host; \
	status=$$?; cat $(LINUX_BUILD)/figures; exit $$status
