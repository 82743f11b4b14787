# Objects that only register themselves would be dropped from an archive, so these link directly.

all: $(BUILD)/bin/smwardend $(BUILD)/bin/smwarden

$(BUILD)/bin/smwardend: $(call objects,daemon api node) $(LIBRARY)
$(BUILD)/bin/smwarden: $(call objects,cli) $(LIBRARY)
