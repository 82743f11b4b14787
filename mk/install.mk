# make install [DESTDIR=...] [prefix=...]; see docs/guide/install.md.

PREFIX ?= /usr/local
prefix ?= $(PREFIX)
# The agent finds its server and its library from its own place, so these three follow prefix.
override bindir := $(prefix)/bin
override pkglibdir := $(prefix)/lib/smwarden
override pkglibexecdir := $(prefix)/libexec/smwarden
sbindir ?= $(prefix)/sbin
datadir ?= $(prefix)/share
mandir ?= $(datadir)/man
docdir ?= $(datadir)/doc/smwarden
completiondir ?= $(datadir)/bash-completion/completions
unitdir ?= $(prefix)/lib/systemd/system
sysusersdir ?= $(prefix)/lib/sysusers.d
# logrotate and Pacemaker look in one place only. Under a private prefix, nothing leaves it.
system_wide := $(filter /usr /usr/local,$(prefix))
sysconfdir ?= $(if $(system_wide),,$(prefix))/etc
# OpenSM loads its plugin by name, and RHEL's loader does not look in /usr/local/lib.
libdir ?= $(if $(system_wide),$(shell pkg-config --variable=libdir libibumad),$(prefix)/lib)
ocfdir ?= $(if $(system_wide),/usr,$(prefix))/lib/ocf/resource.d

FIRST_RUN_CHECK := $(BUILD)/share/smwarden-first-run-check
PROGRAMS := $(addprefix $(BUILD)/bin/,smwardend smwarden smwarden-agent smwarden-agent-serve) \
	$(addprefix $(BUILD)/lib/,libsmwarden-sl.so libsmwarden-bridge.so)
PROVIDERS := $(patsubst src/%,$(BUILD)/lib/smwarden/%,$(filter-out %/__pycache__,$(wildcard src/providers/*)))
GENERATED := $(addprefix $(BUILD)/share/,smwarden.1 smwarden.yaml.5 smwarden.bash)
EXAMPLES := etc/smwarden.yaml \
	$(wildcard $(addprefix etc/,keepalived/* pacemaker/* prometheus/* grafana/* kubernetes/*))
DOCUMENTS := README.md CHANGELOG.md COPYING $(wildcard docs/*.md docs/*/*.md)

.PHONY: programs install install-supervisor install-daemon install-cli install-agent uninstall \
	install-plugin install-spank install-kube
all programs: $(PROGRAMS) $(PROVIDERS) $(GENERATED) $(FIRST_RUN_CHECK)

$(PROVIDERS): $(BUILD)/lib/smwarden/%: src/%
	install -D $< $@

$(FIRST_RUN_CHECK): scripts/first-run-check
	install -D $< $@

vpath %.in man etc/completion
$(GENERATED): $(BUILD)/share/%: %.in scripts/fill-reference $(BUILD)/bin/smwarden
	@mkdir -p $(@D)
	$(BUILD)/bin/smwarden --describe | scripts/fill-reference $< >$@.new
	mv $@.new $@

# Each takes MODE, FILES and DIRECTORY. The lists below are written in terms of these, so that
# installing and uninstalling cannot disagree.
ifeq ($(filter uninstall,$(MAKECMDGOALS)),)
put = install -D -m $(1) -t '$(DESTDIR)$(3)' $(2)
put_filled = $(put) && cd '$(DESTDIR)$(3)' && sed -i -e 's|@bindir@|$(bindir)|g' \
	-e 's|@sbindir@|$(sbindir)|g' -e 's|@sysconfdir@|$(sysconfdir)|g' \
	-e 's|@pkglibdir@|$(pkglibdir)|g' $(notdir $(2))
# Takes a unit, and enables it for good.
put_wanted = install -d '$(DESTDIR)$(unitdir)/multi-user.target.wants' && \
	ln -sf ../$(1) '$(DESTDIR)$(unitdir)/multi-user.target.wants'
# Installed, the documents lie as they do here, and etc is examples.
put_documents = $(put) && cd '$(DESTDIR)$(3)' && \
	sed -i -E 's,(\]\((\.\./)*)etc/,\1examples/,g' $(notdir $(2))
put_setting = $(foreach file,$(2),{ test -e '$(DESTDIR)$(3)/$(notdir $(file))' || \
	$(call put,$(1),$(file),$(3)); } &&) true
install-daemon install-cli install-agent: programs
else
put = rm -f $(foreach file,$(notdir $(2)),'$(DESTDIR)$(3)/$(file)')
put_filled = $(put)
put_wanted = $(call put,,$(1),$(unitdir)/multi-user.target.wants)
put_documents = $(put)
put_setting =
endif

install: install-supervisor install-agent
install-supervisor: install-daemon install-cli

install-cli:
	$(call put,755,$(BUILD)/bin/smwarden,$(bindir))
	$(call put,755,$(filter-out %.py,$(PROVIDERS)),$(pkglibdir)/providers)
	$(call put,644,$(filter %.py,$(PROVIDERS)),$(pkglibdir)/providers)
	$(call put,644,$(BUILD)/share/smwarden.1,$(mandir)/man1)
	$(call put,644,$(BUILD)/share/smwarden.bash,$(completiondir))

install-daemon:
	$(call put,755,$(BUILD)/bin/smwardend $(FIRST_RUN_CHECK),$(sbindir))
	$(call put,644,$(BUILD)/lib/libsmwarden-bridge.so,$(pkglibdir))
	$(call put,644,$(BUILD)/share/smwarden.yaml.5,$(mandir)/man5)
	$(call put,644,man/ocf_smwarden_smwarden.7,$(mandir)/man7)
	$(call put,644,man/smwardend.8,$(mandir)/man8)
	$(call put_filled,644,systemd/smwardend@.service,$(unitdir))
	$(call put_filled,755,etc/ocf/smwarden,$(ocfdir)/smwarden)
	$(call put_setting,644,etc/logrotate/smwarden,$(sysconfdir)/logrotate.d)
	$(call put,755,$(wildcard etc/hooks/*),$(datadir)/smwarden/hooks)
	$(foreach folder,$(sort $(dir $(DOCUMENTS))),$(call put_documents,644,$(foreach file, \
		$(DOCUMENTS),$(if $(filter $(folder),$(dir $(file))),$(file))),$(docdir)/$(folder)) && \
		cd '$(CURDIR)' &&) true
	$(foreach file,$(EXAMPLES), \
		$(call put,644,$(file),$(docdir)/examples/$(patsubst etc/%,%,$(dir $(file)))) &&) true
	$(if $(filter uninstall,$(MAKECMDGOALS)),,install -d '$(DESTDIR)$(sysconfdir)/smwarden')

install-agent:
	$(call put,755,$(BUILD)/bin/smwarden-agent,$(bindir))
	$(call put,755,$(BUILD)/bin/smwarden-agent-serve,$(pkglibexecdir))
	$(call put,644,$(BUILD)/lib/libsmwarden-sl.so,$(pkglibdir))
	$(call put,644,man/smwarden-agent.8,$(mandir)/man8)
	$(call put,644,etc/completion/smwarden-agent.bash,$(completiondir))
	$(call put_filled,644,$(wildcard systemd/smwarden-*.service systemd/*.timer),$(unitdir))
	$(call put_wanted,smwarden-roce.service)
	$(call put,644,etc/ssh/ssh_config.d/smwarden.conf,$(sysconfdir)/ssh/ssh_config.d)
	$(call put,644,etc/ssh/sshd_config.d/smwarden.conf,$(sysconfdir)/ssh/sshd_config.d)
	$(call put_filled,644,etc/enroot/50-smwarden.fstab,$(sysconfdir)/enroot/mounts.d)
	$(call put,644,systemd/smwarden-agent.conf,$(sysusersdir))
	$(call put_setting,644,systemd/agent.env,$(sysconfdir)/smwarden)
	$(call put_setting,644,etc/slurm/hooks.conf,$(sysconfdir)/smwarden/slurm)
	$(call put,755,$(filter-out %.conf,$(wildcard etc/slurm/*)),$(sysconfdir)/smwarden/slurm)

install-plugin: $(PLUGIN)
	$(call put,644,$<,$(libdir))

install-spank: $(SPANK)
	$(call put,644,$<,$(pkglibdir))

# smwarden-kube reaches a cluster in an image (etc/kubernetes/Containerfile), so no package has it and
# `make install` leaves it out.
install-kube: kube
	$(call put,755,$(KUBE),$(bindir))
	$(call put,644,$(BUILD)/lib/libsmwarden-sl.so,$(pkglibdir))

# Settings and state stay.
uninstall: install
