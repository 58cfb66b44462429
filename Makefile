# Builds netbreaker into build/. `make help` lists the targets; the .mk files add theirs.

VERSION := 0.1.0
PREFIX ?= /usr/local
DESTDIR ?=
BUILD ?= build$(if $(SANITIZE),/sanitize)

CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
PKG_CONFIG ?= pkg-config
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' $(1) $(2))

LIBRARIES := libbpf libelf yaml-0.1 jansson libevent_core libevent_extra libcares libnghttp2 libmnl \
	libcap ncursesw
WARNINGS := -Wall -Wextra -Wshadow -Wundef -Wvla -Wno-unused-parameter \
	-Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

CFLAGS ?= -O2 -g $(if $(SANITIZE),,-D_FORTIFY_SOURCE=2) -fstack-protector-strong
NB_CPPFLAGS := -D_GNU_SOURCE -DNB_VERSION='"$(VERSION)"' -iquote include -iquote user \
	-isystem $(BUILD)/skeletons
NB_CFLAGS := -std=gnu11 -pthread $(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 $(if $(SANITIZE),$(SANITIZERS))
NB_LDLIBS = -Wl,--as-needed,-z,relro,-z,now $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm
BPF_CFLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g $(WARNINGS) -iquote include \
	-ffile-prefix-map=$(CURDIR)=. -fno-jump-tables -fno-unroll-loops -D__$(shell uname -m)__ \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu

SOURCES := $(wildcard user/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SKELETONS := $(if $(BPF_SOURCES),$(BUILD)/skeletons/nb_bpf.skel.h)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean help

all: $(BUILD)/netbreaker ## build build/netbreaker (V=1, WERROR=1, SANITIZE=1 into build/sanitize)

include $(wildcard bpf/*.mk tests/*.mk tools/*.mk tools/*/*.mk)

$(BUILD)/netbreaker: $(OBJECTS)
	$(call say,LINK,$@)
	$(Q)$(CC) $(NB_CFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(NB_LDLIBS)

# Tests and fuzzers link against this, and so take only the parts that they use.
$(BUILD)/libnetbreaker.a: $(filter-out %/cli/main.o,$(OBJECTS))
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(filter $(BUILD)/user/kernel/%,$(OBJECTS)): $(SKELETONS)

$(BUILD)/%.o: %.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(NB_CPPFLAGS) $(CPPFLAGS) $(NB_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.bpf.o: %.bpf.c
	$(call say,BPF,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/nb_bpf.linked.o: $(BPF_SOURCES:%.c=$(BUILD)/%.o)

$(BUILD)/%.linked.o:
	$(call say,LINK,$@)
	$(Q)$(BPFTOOL) gen object $@ $^

$(BUILD)/skeletons/%.skel.h: $(BUILD)/%.linked.o
	$(call say,SKEL,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen skeleton $< name $* > $@

clean: ## remove build/
	$(Q)rm -rf build

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 12

-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
