# The assembler includes the status page's files, which the compiler's dependencies do not show.

$(BUILD)/obj/src/api/page.o: $(wildcard src/api/page/*)
