# The tests, the benchmarks and their tools; see docs/internals/testing.md. `make rig` builds what the
# scenarios need besides the product.

.PHONY: rig
rig: all

# Each tests/unit/test_NAME.c is one program; the other files there serve them all.
# `make test-unit UNIT=NAME` runs one.

UNIT ?= *
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_$(UNIT).c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o, \
	$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
SANITIZE := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

.PHONY: test-unit test-sanitize
# Without a list, make would also overlook a header that has gone.
.SECONDARY: $(UNIT_SUPPORT) $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/unit/test_*.c))

$(BUILD)/tests/test_%: $(BUILD)/obj/tests/unit/test_%.o $(UNIT_SUPPORT) $(LIBRARY)
	@mkdir -p $(@D)
	$(link) $(shell pkg-config --libs check) -ldl

$(addprefix $(BUILD)/tests/test_,mad prober fence_port): $(BUILD)/obj/tests/unit/fake/umad.o

test-unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

test-sanitize:
	$(MAKE) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)' test-unit

$(BUILD)/tests/test_kube: $(KUBE_PARTS)

# `make fuzz` runs each target under libFuzzer, ASan and UBSan for FUZZ_SECONDS; FUZZ=NAME picks
# one. It needs clang and its runtime (Debian: clang, libclang-rt-dev).

FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang
FUZZ_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o, \
	$(filter-out %/libfuzzer.c,$(wildcard tests/fuzz/*.c)) \
	$(addprefix src/agent/,state.c program.c roce/dcb.c roce/mlnx_qos.c roce/settings.c))
FUZZ_WRAPS := -Wl,--wrap=smp_call,--wrap=smp_batch
FUZZER := $(BUILD)/fuzz/tests/libfuzzer

.PHONY: fuzz

$(BUILD)/tests/test_fuzz: private LDFLAGS += $(FUZZ_WRAPS)
$(BUILD)/tests/test_fuzz: $(FUZZ_OBJECTS)

$(BUILD)/tests/libfuzzer: $(BUILD)/obj/tests/fuzz/libfuzzer.o $(FUZZ_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(link) $(FUZZ_WRAPS) -fsanitize=fuzzer

fuzz:
	$(MAKE) BUILD=$(BUILD)/fuzz CC='$(FUZZ_CC)' WERROR=-Wno-unknown-warning-option \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(FUZZER)
	for name in $(or $(FUZZ),$$($(FUZZER))); do \
		corpus=$(BUILD)/fuzz/corpus/$$name; mkdir -p $$corpus; \
		FUZZ_TARGET=$$name FUZZ_CORPUS=$$corpus $(FUZZER) -max_total_time=$(FUZZ_SECONDS) \
			-timeout=10 -rss_limit_mb=1024 -artifact_prefix=$$corpus- $$corpus 2>$$corpus.log || \
			{ tail -n 60 $$corpus.log; exit 1; }; \
		echo "$$name: $$(tail -n 1 $$corpus.log)"; \
	done

# The real control loop and core in a simulated world. The linker lets the model take each takeover
# rule, and each fix of a known fault, out of them.

MODEL := $(BUILD)/tests/model
MODEL_WRAPS := $(shell grep -hoP '^WRAP.[^,]*, \K\w+' tests/model/*.c)
MUTATIONS := rule-1 rule-2 rule-3 fence-review phase-timers island-holds other-fabric order-ends \
	one-ranking whole-outage fence-again job-merge \
	proven-gone uncross unseen-removal true-commit fresh-routing trust-lapses lasting-faults \
	current-first withhold-keys blank-switches acknowledged merge-enables
HISTORIES ?= 20000

.PHONY: test-model test-model-million

$(MODEL): $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/model/*.c)) \
	$(call objects,core supervisor/member) $(BUILD)/obj/src/qos/service/store.o \
	$(BUILD)/obj/src/supervisor/site/rollout.o $(LIBRARY)
	@mkdir -p $(@D)
	$(link) $(MODEL_WRAPS:%=-Wl,--wrap=%)

test-model: $(MODEL)
	$(MODEL) --count $(HISTORIES)
	for name in $(MUTATIONS); do $(MODEL) --count 100000 --without $$name || exit 1; done

test-model-million:
	$(MAKE) test-model HISTORIES=1000000

# Pages of the manual that are made from the code, and kept in the repository.

MADE_PAGES := internals/phases.md reference/http.md reference/smwarden.yaml.md

.PHONY: docs test-docs

$(BUILD)/tests/phases: $(BUILD)/obj/tests/docs/phases.o $(LIBRARY)
$(BUILD)/tests/routes: $(BUILD)/obj/tests/docs/routes.o $(DAEMON_PARTS) $(LIBRARY)
$(BUILD)/tests/phases $(BUILD)/tests/routes:
	@mkdir -p $(@D)
	$(link)

# Takes a directory.
make_pages = mkdir -p $(1)/internals $(1)/reference && \
	$(BUILD)/tests/phases >$(1)/internals/phases.md && \
	$(BUILD)/tests/routes >$(1)/reference/http.md && \
	$(BUILD)/bin/smwarden --describe | scripts/fill-reference tests/docs/smwarden.yaml.md.in \
		>$(1)/reference/smwarden.yaml.md

docs test-docs: $(BUILD)/tests/phases $(BUILD)/tests/routes $(BUILD)/bin/smwarden
docs:
	$(call make_pages,docs)

test-docs:
	$(call make_pages,$(BUILD)/docs)
	for page in $(MADE_PAGES); do diff -u docs/$$page $(BUILD)/docs/$$page || \
		{ echo "docs/$$page is out of date; run: make docs"; exit 1; }; done

# The rig's C parts are loaded into OpenSM and the diagnostic tools, so they take neither CFLAGS nor
# LDFLAGS, which may ask for a sanitizer.
RIG := tests/fabric/rig
RIG_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -O2 -g $(WARNINGS)

rig: $(addprefix $(BUILD)/rig/,hub preload.so faults.so nvidia.so path_sls qos-sign many-agents \
	verbs-linked verbs-dlvsym $(if $(HAVE_SLURM),spank_container.so))

$(BUILD)/rig/hub: $(wildcard $(RIG)/*.h $(RIG)/hub/*.[ch])
	@mkdir -p $(@D)
	$(RIG_CC) -o $@ $(filter %.c,$^)

$(BUILD)/rig/preload.so: $(wildcard $(RIG)/*.h $(RIG)/preload/*.c)
$(BUILD)/rig/faults.so: tests/fabric/faults.c
$(BUILD)/rig/nvidia.so: tests/fabric/nvidia/options.c
$(BUILD)/rig/spank_container.so: tests/integration/qos/spank_container.c
$(BUILD)/rig/%.so:
	@mkdir -p $(@D)
	$(RIG_CC) $(SPANK_CPPFLAGS) -shared -fPIC -o $@ $(filter %.c,$^) -ldl

$(BUILD)/rig/verbs-%: tests/integration/qos/verbs_caller.c
	@mkdir -p $(@D)
	$(RIG_CC) -o $@ $< $(if $(filter linked,$*),-DLINKED -libverbs,-ldl)

$(BUILD)/rig/path_sls: $(BUILD)/obj/tests/fabric/path_sls.o $(LIBRARY)
$(BUILD)/rig/qos-sign: $(BUILD)/obj/tests/integration/qos/sign.o $(LIBRARY)
$(BUILD)/rig/many-agents: $(BUILD)/obj/tests/bench/many_agents.o \
	$(addprefix $(BUILD)/obj/src/agent/serve/,receiver.o store.o) $(AGENT_COMMON) $(LIBRARY)
$(BUILD)/bench/path_lookups: $(BUILD)/obj/tests/bench/path_lookups.o $(LIBRARY)
$(BUILD)/bench/credit_loops: $(BUILD)/obj/tests/bench/credit_loops.o $(LIBRARY)
BENCH_TOOLS := $(BUILD)/bench/path_lookups $(BUILD)/bench/credit_loops
$(addprefix $(BUILD)/rig/,path_sls qos-sign many-agents) $(BENCH_TOOLS):
	@mkdir -p $(@D)
	$(link)

# What runs in the rig's guests: the adapters' module and two programs. `make rig` leaves it out,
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
test-linux-hosts: rig rig-linux
	@rm -f $(LINUX_BUILD)/figures
	@RIG_TAKEOVER=$(TAKEOVER) RIG_FIGURES=$(abspath $(LINUX_BUILD))/figures \
		$(RIG_PYTHON) tests/run.py test_linux_host; \
	status=$$?; cat $(LINUX_BUILD)/figures; exit $$status

.PHONY: test-fabric chaos bench soak
RIG_PYTHON = SMWARDEN_BUILD=$(BUILD) PYTHONPATH=tests/fabric python3

# make test-fabric TESTS="fencing handover"
test-fabric: rig rig-linux
	$(RIG_PYTHON) tests/run.py $(TESTS)

# make chaos CHAOS="--minutes 60 --seed 7"
chaos: rig
	$(RIG_PYTHON) -m chaos $(CHAOS)

.PHONY: test-configuration
test-configuration: rig
	RIG_FILES=500 RIG_APPLIES=100 RIG_TENANT_CHANGES=200 RIG_TEST_LIMIT=1800 \
		python3 tests/run.py test_differential test_apply.Random test_tenants.Load

# make bench BENCH="failover state"
BENCH ?= *
bench: rig $(BENCH_TOOLS)
	@status=0; for file in $(foreach name,$(BENCH),tests/bench/bench_$(name).py); do \
		echo "== $$file"; $(RIG_PYTHON) $$file || status=1; \
	done; exit $$status

# make soak SOAK="--minutes 120"
soak: rig
	$(RIG_PYTHON) tests/bench/soak.py $(SOAK)

.PHONY: test-links
test-links: rig
	RIG_LINK_STEPS=1000 python3 tests/run.py test_random_orders

.PHONY: test-paths
test-paths: rig
	RIG_QUERIES=50000 python3 tests/run.py test_path_answers

# Scenarios with sanitized programs. Any report fails the target; TESTS= picks other scenarios.

# Between them these use every kind of thread.
SANITIZED_TESTS := test_an_acknowledged_job_survives test_thousands_of_jobs \
	test_the_tables_match_the_plan_before test_the_next_method_follows \
	test_a_frozen_master_is_fenced_and test_a_stopped_opensm_is_killed \
	test_each_change_of_role test_partitions_applied_on_a_standby \
	test_slurm_is_reconfigured fenced_only_on_command test_a_hung_disk test_members_and_options \
	test_a_new_leader_goes_on_and test_an_order_can_be_repeated test_the_last_member_serves

.PHONY: rig-threads rig-memory test-threads test-memory

# TSan cannot run with every random layout of memory.
rig-threads:
	setarch -R $(MAKE) BUILD=$(BUILD)/threads CFLAGS='-O1 -g -fsanitize=thread' rig

rig-memory:
	$(MAKE) BUILD=$(BUILD)/sanitize CFLAGS='$(SANITIZE)' rig

# Takes a directory under BUILD. The rig's library must be preloaded before ASan's.
define run_sanitized
	@reports=$(abspath $(BUILD)/$(1)/reports); rm -rf $$reports; mkdir $$reports; \
	log=log_path=$$reports/report; \
	TSAN_OPTIONS=$$log:history_size=7:suppressions=$(CURDIR)/tests/threads.supp \
		ASAN_OPTIONS=$$log:verify_asan_link_order=0 \
		UBSAN_OPTIONS=$$log:print_stacktrace=1 RIG_CLEAN_EXIT=1 SMWARDEN_BUILD=$(BUILD)/$(1) \
		setarch -R python3 tests/run.py -j$$(($$(nproc) + 1)) $(or $(TESTS),$(SANITIZED_TESTS)); \
	status=$$?; find $$reports -type f -exec cat {} +; rmdir $$reports && exit $$status
endef

test-threads: rig-threads
	$(call run_sanitized,threads)

test-memory: rig-memory
	$(call run_sanitized,sanitize)

# The last release, built from this repository's history, for tests/fabric/upgrade. It is no
# part of `all`, which must also build from a tarball or a shallow clone.

RELEASED_COMMIT := 79c24b34c70cabb7b89b9235081a06d1441b919e
RELEASED := $(BUILD)/releases/$(RELEASED_COMMIT)

.PHONY: released
released: $(RELEASED)/built
	@ln -sfn releases/$(RELEASED_COMMIT)/build $(BUILD)/released

$(RELEASED)/built:
	@git cat-file -e $(RELEASED_COMMIT) || { echo "This checkout lacks the released commit" \
		"$(RELEASED_COMMIT); use a full clone" >&2; exit 1; }
	mkdir -p $(@D)
	git archive $(RELEASED_COMMIT) | tar -x -C $(@D)
	$(MAKE) -C $(@D) BUILD=build CFLAGS=-O0 WERROR= programs
	touch $@

# What a new user does, each in a new minimal Debian; see scripts/fresh-root. These need root.

SUITES := bullseye bookworm trixie

.PHONY: test-fresh fresh-tools
test-fresh: $(SUITES:%=fresh-demo-%) $(SUITES:%=fresh-packages-%)

# Takes a command. Its output is shown only if it fails.
in_fresh_root = @output=$$(scripts/fresh-root $* $(1) 2>&1) && echo "$@: ok" || \
	{ echo "$$output"; exit 1; }

# Once, and not by each of several roots at a time.
fresh-tools:
	@scripts/install-packages scripts/packages/fresh-root.txt

fresh-demo-%: fresh-tools
	$(call in_fresh_root,env WERROR=-Werror scripts/demo)

fresh-packages-%: fresh-tools
	$(call in_fresh_root,scripts/try-packages)

# In Debian unstable, as the Slurm of Debian 13 does not read topology.yaml.
.PHONY: test-slurm-topology
test-slurm-topology: fresh-tools $(BUILD)/bin/smwarden
	tests/slurm/exports $(BUILD)/bin/smwarden | scripts/fresh-root sid tests/slurm/load
