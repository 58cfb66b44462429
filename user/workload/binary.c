/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads ELF files: their symbols for OpenSSL, and the marks that other TLS stacks leave. */
#include "workload/binary.h"

#include <gelf.h>

#include "base/base.h"

/* These bound the memory and the time that one file can cost. */
#define MAX_FILE_SECTIONS 4096
#define MAX_TABLE_BYTES (16 << 20)
#define MAX_SEARCH_BYTES (32 << 20)
#define PIECE_BYTES (16 << 10)

#define AS_NAME(constant, name) name,
static const char *const function_names[] = { NB_SSL_FUNCTION_TABLE(AS_NAME) };

struct findings {
	GElf_Sym functions[NB_SSL_FUNCTIONS];
	bool is_openssl_3;
	bool is_go;
	GElf_Shdr constants;
};

static bool is_small(Elf *elf, size_t section)
{
	GElf_Shdr header;

	return gelf_getshdr(elf_getscn(elf, section), &header) &&
	       header.sh_size <= MAX_TABLE_BYTES && !(header.sh_flags & SHF_COMPRESSED);
}

static void read_symbols(Elf *elf, Elf_Scn *section, size_t names, struct findings *findings)
{
	GElf_Sym symbol;

	if (!is_small(elf, elf_ndxscn(section)) || !is_small(elf, names))
		return;

	Elf_Data *table = elf_getdata(section, NULL);

	for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);

		if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_shndx)
			continue;
		findings->is_openssl_3 |= !strcmp(name, "SSL_CTX_new_ex");
		for (size_t f = 0; f < NB_SSL_FUNCTIONS; f++)
			if (!strcmp(name, function_names[f]))
				findings->functions[f] = symbol;
	}
}

static void read_sections(Elf *elf, struct findings *findings)
{
	size_t count, names;
	GElf_Shdr header;

	if (elf_getshdrnum(elf, &count) || count > MAX_FILE_SECTIONS ||
	    elf_getshdrstrndx(elf, &names) || !is_small(elf, names))
		return;
	for (size_t i = 1, tables = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header);
	     i++) {
		const char *name = elf_strptr(elf, names, header.sh_name) ?: "";

		if ((header.sh_type == SHT_DYNSYM || header.sh_type == SHT_SYMTAB) &&
		    !findings->is_openssl_3 && tables++ < 2)
			read_symbols(elf, elf_getscn(elf, i), header.sh_link, findings);
		findings->is_go |= !strcmp(name, ".go.buildinfo");
		if (!strcmp(name, ".rodata"))
			findings->constants = header;
	}
}

static int locate(Elf *elf, int fd, const GElf_Sym *symbol, struct nb_ssl_code *function)
{
	uint8_t code[NB_MAX_FUNCTION_BYTES];
	GElf_Shdr text;

	if (!gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &text) ||
	    !(text.sh_flags & SHF_EXECINSTR) || symbol->st_size > sizeof(code) ||
	    symbol->st_value - text.sh_addr >= text.sh_size)
		return -ENOEXEC;
	function->file_offset = symbol->st_value - text.sh_addr + text.sh_offset;
	if (pread(fd, code, symbol->st_size, (off_t)function->file_offset) !=
	    (ssize_t)symbol->st_size)
		return -ENOEXEC;
	return nb_sites_find(code, symbol->st_size, &function->sites);
}

/* All of them or none: bytes that pass unseen would make nonsense of the rest. */
static bool locate_all(Elf *elf, int fd, const struct findings *findings, struct nb_binary *binary)
{
	bool has_ex2 = findings->functions[NB_SSL_WRITE_EX2].st_size;
	GElf_Ehdr header;

	if (!gelf_getehdr(elf, &header) || header.e_machine != EM_X86_64 ||
	    gelf_getclass(elf) != ELFCLASS64)
		return false;
	for (size_t f = 0; f < NB_SSL_FUNCTIONS; f++) {
		if (!findings->functions[f].st_size)
			continue; /* too new, or unused and left out by the linker */
		if (locate(elf, fd, &findings->functions[f], &binary->functions[f]))
			return false;
		/* Where SSL_write_ex2 exists, SSL_write_ex may be no more than a jump to it. */
		if (!binary->functions[f].sites.exit_count && !(f == NB_SSL_WRITE_EX && has_ex2))
			return false;
	}
	return true;
}

/* Rust keeps the paths of its sources, for panic messages, in stripped programs too. */
static bool mentions_rustls(int fd, const GElf_Shdr *section)
{
	static const char mark[] = "/rustls-0.";
	uint64_t size = NB_MIN(section->sh_size, MAX_SEARCH_BYTES);
	char piece[PIECE_BYTES];

	for (uint64_t at = 0; at < size; at += sizeof(piece) - sizeof(mark)) {
		ssize_t got = pread(fd, piece, sizeof(piece), (off_t)(section->sh_offset + at));

		if (got <= 0)
			break;
		if (memmem(piece, got, mark, strlen(mark)))
			return true;
	}
	return false;
}

static enum nb_tls_kind classify(Elf *elf, int fd, struct nb_binary *binary)
{
	struct findings findings = { 0 };

	read_sections(elf, &findings);
	if (findings.is_openssl_3)
		return locate_all(elf, fd, &findings, binary) ? NB_OPENSSL : NB_OPENSSL_UNREADABLE;
	if (findings.functions[NB_SSL_READ].st_size)
		return NB_OPENSSL_RELATIVE;
	if (findings.is_go)
		return NB_GO;
	return mentions_rustls(fd, &findings.constants) ? NB_RUSTLS : NB_NO_TLS;
}

void nb_binary_read(int fd, struct nb_binary *binary)
{
	Elf *elf;

	*binary = (struct nb_binary){ .kind = NB_NO_TLS };
	elf_version(EV_CURRENT);
	/* Read, not mapped: the owner of the file could cut it short under us. */
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf && elf_kind(elf) == ELF_K_ELF)
		binary->kind = classify(elf, fd, binary);
	elf_end(elf);
}
