# The C parts of the test rig. They are loaded into OpenSM and the diagnostic tools, so they
# take neither CFLAGS nor LDFLAGS, which may ask for a sanitizer.

RIG := tests/fabric/rig
RIG_CC = $(CC) -std=gnu11 -D_GNU_SOURCE -O2 -g $(WARNINGS)

.PHONY: rig test-fabric chaos bench soak
all rig: $(BUILD)/rig/hub $(BUILD)/rig/preload.so

$(BUILD)/rig/hub: $(wildcard $(RIG)/*.h $(RIG)/hub/*.[ch])
	@mkdir -p $(@D)
	$(RIG_CC) -o $@ $(filter %.c,$^)

$(BUILD)/rig/preload.so: $(wildcard $(RIG)/*.h $(RIG)/preload/*.c)
	@mkdir -p $(@D)
	$(RIG_CC) -shared -fPIC -o $@ $(filter %.c,$^) -ldl

RIG_PYTHON = SMWARDEN_BUILD=$(BUILD) PYTHONPATH=tests/fabric python3

# make test-fabric TESTS="fencing handover"
test-fabric: all rig-linux
	$(RIG_PYTHON) tests/run.py $(TESTS)

# make chaos CHAOS="--minutes 60 --seed 7"
chaos: all
	$(RIG_PYTHON) -m chaos $(CHAOS)

.PHONY: test-configuration
test-configuration: all
	RIG_FILES=500 RIG_APPLIES=100 RIG_TEST_LIMIT=1800 \
		python3 tests/run.py test_differential test_apply.Random

# make bench BENCH="failover state"
BENCH ?= *
bench: all
	@status=0; for file in $(foreach name,$(BENCH),tests/bench/bench_$(name).py); do \
		echo "== $$file"; $(RIG_PYTHON) $$file || status=1; \
	done; exit $$status

# make soak SOAK="--minutes 120"
soak: all
	$(RIG_PYTHON) tests/bench/soak.py $(SOAK)
