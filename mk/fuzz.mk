# `make fuzz` runs each target under libFuzzer, ASan and UBSan for FUZZ_SECONDS; FUZZ=NAME picks
# one. It needs clang and its runtime (Debian: clang, libclang-rt-dev).

FUZZ_SECONDS ?= 60
FUZZ_OBJECTS := $(BUILD)/obj/tests/fuzz/targets.o $(BUILD)/obj/tests/fuzz/fabric.o
FUZZ_WRAPS := -Wl,--wrap=smp_call,--wrap=smp_batch
FUZZER := $(BUILD)/fuzz/tests/libfuzzer

.PHONY: fuzz

$(BUILD)/tests/test_fuzz: private LDFLAGS += $(FUZZ_WRAPS)
$(BUILD)/tests/test_fuzz: $(FUZZ_OBJECTS)

$(BUILD)/tests/libfuzzer: $(BUILD)/obj/tests/fuzz/libfuzzer.o $(FUZZ_OBJECTS) $(LIBRARY)
	@mkdir -p $(@D)
	$(link) $(FUZZ_WRAPS) -fsanitize=fuzzer

fuzz:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang WERROR= CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(FUZZER)
	for name in $(or $(FUZZ),$$($(FUZZER))); do \
		corpus=$(BUILD)/fuzz/corpus/$$name; mkdir -p $$corpus; \
		FUZZ_TARGET=$$name FUZZ_CORPUS=$$corpus $(FUZZER) -max_total_time=$(FUZZ_SECONDS) \
			-timeout=10 -rss_limit_mb=1024 -artifact_prefix=$$corpus- $$corpus || exit 1; \
	done
