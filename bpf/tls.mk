# The programs behind inspect_tls: an object of their own, which shares the maps of the main one.

SKELETONS += $(BUILD)/skeletons/nb_tls_bpf.skel.h
TLS_BPF_SOURCES := $(wildcard bpf/tls/*.bpf.c) bpf/call.bpf.c bpf/gate.bpf.c \
	bpf/multiplex.bpf.c

$(BUILD)/nb_tls_bpf.linked.o: $(TLS_BPF_SOURCES:%.c=$(BUILD)/%.o)
