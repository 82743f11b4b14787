# The library that the supervisor preloads into OpenSM; see docs/paths.md.

BRIDGE := $(BUILD)/lib/libsmwarden-bridge.so
# The supervisor checks the table with the very code that answers from it.
$(LIBRARY): $(addprefix $(BUILD)/obj/src/bridge/,table.o answer.o joins.o)

# OpenSM is not built with a sanitizer. It is not linked against libibumad, so that OpenSM's own
# choice of that library stands.
$(BRIDGE): $(wildcard src/bridge/*.[ch] include/smwarden/bridge/*.h)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(WARNINGS) $(filter-out -fsanitize% --coverage,$(CFLAGS)) -fPIC \
		-fstack-protector-strong -fvisibility=hidden -shared -Wl,-z,relro,-z,now,-z,defs \
		-Wl,-soname,$(@F) $(LDFLAGS) -o $@ $(filter %.c,$^) -ldl

bench: $(BUILD)/bench/path_lookups

$(BUILD)/bench/path_lookups: $(BUILD)/obj/tests/bench/path_lookups.o $(LIBRARY)
	@mkdir -p $(@D)
	$(link)

.PHONY: test-paths
test-paths: all
	RIG_QUERIES=50000 python3 tests/run.py test_path_answers
