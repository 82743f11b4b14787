# `make` leaves the programs in build/bin and the preload library in build/lib.
# mk/install.mk installs them, and mk/tests.mk has the tests and their tools.

VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
# CI sets this to -Werror. A newer compiler's warnings must not fail a user's build.
WERROR ?=

MINIMUMS := libcurl >= 7.66, libsystemd >= 243, libmicrohttpd >= 0.9.71, jansson >= 2.13

PACKAGES := libsystemd yaml-0.1 libcurl libmicrohttpd jansson gnutls hogweed zlib libibumad \
	libibmad
ALL_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -DSMWARDEN_VERSION=\"$(VERSION)\" -Iinclude \
	$(shell pkg-config --cflags $(PACKAGES) '$(MINIMUMS)') $(CPPFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 \
	-Wno-format-nonliteral -Wno-format-truncation -Wno-unused-parameter -Wvla \
	-Wno-missing-field-initializers $(WERROR)
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(if $(filter -O1 -O2 -O3 -Os,$(CFLAGS)),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
ALL_CFLAGS = $(WARNINGS) $(HARDENING) -pthread $(CFLAGS)
ALL_LDFLAGS = -pie -pthread -Wl,-z,relro,-z,now -Wl,--as-needed $(LDFLAGS)
LIBS := $(shell pkg-config --libs $(PACKAGES)) -lgmp -lm

# The objects of the named directories under src/.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(foreach d,$(1),$(wildcard src/$(d)/*.c))))
link = $(CC) $(CFLAGS) $(ALL_LDFLAGS) -o $@ $(filter-out %.a,$^) $(filter %.a,$^) $(LIBS)

MODULES := base config net core fabric opensm cluster fence topology topology/export qos \
	inventory links tenants doctor paths
LIBRARY := $(BUILD)/libsmwarden.a

.PHONY: all clean kube plugin spank print-cppflags
all:

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(LIBRARY): $(call objects,$(MODULES))
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/bin/%:
	@mkdir -p $(@D)
	$(link)

# Objects that only register themselves would be dropped from an archive, so these link directly.
DAEMON_PARTS := $(call objects,api */service supervisor supervisor/*)

$(BUILD)/bin/smwardend: $(call objects,daemon) $(DAEMON_PARTS) $(LIBRARY)
$(BUILD)/bin/smwarden: $(call objects,cli) $(LIBRARY)
# The assembler includes the status page's files, which the compiler's dependencies do not show.
$(BUILD)/obj/src/api/page.o: $(wildcard src/api/page/*)

# For libraries that other people's programs load, which are not built with a sanitizer.
shared = $(CC) $(ALL_CPPFLAGS) $(WARNINGS) $(filter-out -fsanitize% --coverage,$(CFLAGS)) -fPIC \
	-fstack-protector-strong -shared -Wl,-z,relro,-soname,$(@F) -o $@ $(filter %.c,$^)

# What runs on compute hosts: smwarden-agent, and the server that its `serve` command becomes.
AGENT_COMMON := $(BUILD)/obj/src/agent/program.o $(BUILD)/obj/src/agent/state.o

$(BUILD)/bin/smwarden-agent: $(call objects,agent agent/roce) $(BUILD)/obj/src/preload/color.o \
	$(LIBRARY)
$(BUILD)/bin/smwarden-agent-serve: $(call objects,agent/serve) $(AGENT_COMMON) $(LIBRARY) \
	$(filter-out %/command.o,$(call objects,agent/roce))

# Before glibc 2.34 these two are in libdl, with other versions. Linking against this stand-in
# makes the preload library ask for libdl and for no version, which every glibc can satisfy.
$(BUILD)/obj/libdl.so:
	@mkdir -p $(@D)
	echo 'void dlopen(void) {} void dlsym(void) {}' | \
		$(CC) -shared -fPIC -nostdlib -Wl,-soname,libdl.so.2 -o $@ -x c -

# It must load on glibc 2.28, which cannot read packed relocations. Its dlvsym must end in a tail
# call, so it is always optimized.
$(BUILD)/lib/libsmwarden-sl.so: $(wildcard src/preload/*) include/smwarden/preload/color.h \
		$(BUILD)/obj/libdl.so
	@mkdir -p $(@D)
	$(shared) -O2 -fvisibility=hidden -Wl,-z,now,-z,defs,--as-needed \
		-Wl,--version-script,src/preload/versions.map \
		$(filter-out %pack-relative-relocs,$(LDFLAGS)) -fno-lto $(BUILD)/obj/libdl.so

# The path bridge. The supervisor checks the table with the very code that answers from it.
$(LIBRARY): $(addprefix $(BUILD)/obj/src/bridge/,table.o answer.o joins.o)

# It is not linked against libibumad, so that OpenSM's own choice of that library stands.
$(BUILD)/lib/libsmwarden-bridge.so: $(wildcard src/bridge/*.[ch] include/smwarden/bridge/*.h)
	@mkdir -p $(@D)
	$(shared) -fvisibility=hidden -Wl,-z,now,-z,defs $(LDFLAGS) -ldl

# The OpenSM plugin needs the headers of the very OpenSM that will load it, so it has a package of its
# own, and `make` builds it only where they are installed.
OPENSM_INCLUDE ?= /usr/include/infiniband
PLUGIN := $(BUILD)/lib/libsmwarden-takeover.so
ALL_CPPFLAGS += -idirafter $(OPENSM_INCLUDE)

plugin: $(PLUGIN)
all: $(if $(wildcard $(OPENSM_INCLUDE)/opensm/osm_opensm.h),$(PLUGIN))

$(PLUGIN): $(wildcard src/plugin/*.[ch]) include/smwarden/plugin/protocol.h
	@mkdir -p $(@D)
	$(shared) -fvisibility=hidden -Wl,-z,now $(LDFLAGS)

# The same holds for the SPANK plugin and Slurm.
SLURM_INCLUDE ?= /usr/include
# As deep as it is installed, because it finds smwarden-agent from its own place.
SPANK := $(BUILD)/lib/smwarden/spank_smwarden.so
HAVE_SLURM := $(wildcard $(SLURM_INCLUDE)/slurm/spank.h)
SPANK_CPPFLAGS := $(addprefix -I,$(filter-out /usr/include,$(SLURM_INCLUDE)))

spank: $(SPANK)
all: $(if $(HAVE_SLURM),$(SPANK))

$(SPANK): private ALL_CPPFLAGS := $(SPANK_CPPFLAGS) $(ALL_CPPFLAGS)
$(SPANK): $(wildcard src/spank/*) src/preload/color.c include/smwarden/preload/color.h
	@mkdir -p $(@D)
	$(shared) -Wl,--version-script,src/spank/exports.map $(LDFLAGS) -ldl

KUBE := $(BUILD)/bin/smwarden-kube
KUBE_PARTS := $(filter-out %/main.o,$(call objects,kube)) $(BUILD)/obj/src/preload/color.o

all kube: $(KUBE) $(BUILD)/lib/libsmwarden-sl.so

$(BUILD)/obj/src/kube/kinds.o: etc/helm/smwarden-kube/kinds.yaml
$(BUILD)/obj/src/kube/pod_ssh.o: $(wildcard etc/ssh/*/*)
$(KUBE): $(BUILD)/obj/src/kube/main.o $(KUBE_PARTS) $(LIBRARY)

clean:
	rm -rf $(BUILD)

print-cppflags:
	@printf '%s\n' '$(subst \",",$(ALL_CPPFLAGS))'

include mk/install.mk mk/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
