/* SPDX-License-Identifier: BSD-2-Clause */
/* Measures x86-64 instructions, after the opcode maps in appendix A of Intel's manual, volume 2. */
#include "workload/x86.h"

#include "base/base.h"

#define LONGEST 15

/*
 * What follows each opcode, sixteen opcodes to a row:
 *   .  nothing         b  8 bits          z  16 or 32 bits       v  16, 32 or 64 bits
 *   m  ModRM           B  ModRM, 8 bits   Z  ModRM, 16 or 32 bits
 *   t  as B if the ModRM selects TEST, else as m                 T  the same with Z
 *   j  8-bit jump      J  32-bit jump     p  it is a prefix      x  not supported
 */
static const char one_byte[16][17] = {
	"mmmmbzxxmmmmbzxx", "mmmmbzxxmmmmbzxx", "mmmmbzpxmmmmbzpx", "mmmmbzpxmmmmbzpx",
	"xxxxxxxxxxxxxxxx", "................", "xxxmppppzZbBxxxx", "jjjjjjjjjjjjjjjj",
	"BZxBmmmmmmmmmmmx", "..........xx....", "xxxx....bz......", "bbbbbbbbvvvvvvvv",
	"BBx.xxBZx.xx.xxx", "mmmmxxxxmmmmmmmm", "jjjjxxxxJJxjxxxx", "pxpp..tT......mm",
};
static const char after_0f[16][17] = {
	"xxxxx.xxxxx.xmxx", "mmmmmmmmmmmmmmmm", "xxxxxxxxmmmmmmmm", "xxxxxxxxxxxxxxxx",
	"mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "BBBBmmm.xxxxmmmm",
	"JJJJJJJJJJJJJJJJ", "mmmmmmmmmmmmmmmm", "xx.mBmxxxxxmBmmm", "mmmmmmmmmxBmmmmm",
	"mmBmBBBm........", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmm", "mmmmmmmmmmmmmmmx",
};

enum opcode_map { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

struct reader {
	const uint8_t *code;
	size_t size;
	size_t at; /* may pass `size`, which is checked once at the end */
	bool narrow; /* 16-bit operands */
	bool wide; /* 64-bit operands */
	unsigned int map;
	uint8_t opcode;
	uint8_t selector; /* the ModRM's middle field */
};

static uint8_t next(struct reader *reader)
{
	size_t at = reader->at++;

	return at < reader->size ? reader->code[at] : 0;
}

static char form_of(unsigned int map, uint8_t opcode)
{
	switch (map) {
	case MAP_ONE_BYTE:
		return one_byte[opcode >> 4][opcode & 15];
	case MAP_0F:
		return after_0f[opcode >> 4][opcode & 15];
	case MAP_0F38:
		return 'm';
	case MAP_0F3A:
		return 'B';
	default:
		return 'x';
	}
}

static char read_vex_opcode(struct reader *reader, uint8_t first)
{
	reader->map = first == 0xc4 ? next(reader) & 31 : MAP_0F;
	reader->at++;
	reader->opcode = next(reader);
	if (reader->map == MAP_ONE_BYTE || form_of(reader->map, reader->opcode) == 'J')
		return 'x';
	return form_of(reader->map, reader->opcode);
}

static char read_opcode(struct reader *reader)
{
	uint8_t byte = next(reader);

	if (byte == 0xc4 || byte == 0xc5)
		return read_vex_opcode(reader, byte);
	for (; form_of(MAP_ONE_BYTE, byte) == 'p'; byte = next(reader))
		reader->narrow |= byte == 0x66;
	if (byte >> 4 == 4) {
		reader->wide = byte & 8;
		byte = next(reader);
	}
	if (byte == 0x0f) {
		byte = next(reader);
		reader->map = byte == 0x38 ? MAP_0F38 : byte == 0x3a ? MAP_0F3A : MAP_0F;
		if (reader->map != MAP_0F)
			byte = next(reader);
	}
	reader->opcode = byte;
	return form_of(reader->map, byte);
}

static void read_modrm(struct reader *reader)
{
	uint8_t modrm = next(reader);
	uint8_t mode = modrm >> 6, base = modrm & 7;

	reader->selector = modrm >> 3 & 7;
	if (mode == 3)
		return;
	if (base == 4)
		base = next(reader) & 7;
	if (mode == 1)
		reader->at += 1;
	else if (mode == 2 || base == 5)
		reader->at += 4;
}

static size_t immediate_size(const struct reader *reader, char form)
{
	size_t word = reader->narrow && !reader->wide ? 2 : 4;

	if (strchr("tT", form) && reader->selector > 1)
		return 0;
	if (strchr("bBtj", form))
		return 1;
	if (form == 'v' && reader->wide)
		return 8;
	return strchr("zZTvJ", form) ? word : 0;
}

static enum nb_x86_kind kind_of(const struct reader *reader, char form)
{
	unsigned int opcode = reader->map << 8 | reader->opcode;

	if (opcode == 0xc3)
		return NB_X86_RETURN;
	if (opcode == 0xe8)
		return NB_X86_CALL;
	if (opcode == 0xff && (reader->selector == 4 || reader->selector == 5))
		return NB_X86_INDIRECT_JUMP;
	return strchr("jJ", form) ? NB_X86_JUMP : NB_X86_PLAIN;
}

int nb_x86_decode(const uint8_t *code, size_t size, struct nb_x86_instruction *instruction)
{
	struct reader reader = { .code = code, .size = NB_MIN(size, LONGEST) };
	char form = read_opcode(&reader);

	/* Intel and AMD disagree on the length of a jump with 16-bit operands. */
	if (strchr("xp", form) || (form == 'J' && reader.narrow && !reader.wide))
		return -ENOEXEC;
	if (strchr("mBZtT", form))
		read_modrm(&reader);
	reader.at += immediate_size(&reader, form);
	if (reader.at > reader.size)
		return -ENOEXEC;

	*instruction = (struct nb_x86_instruction){ kind_of(&reader, form), reader.at, 0 };
	if (form == 'j')
		instruction->distance = (code[reader.at - 1] ^ 0x80) - 0x80;
	if (form == 'J')
		memcpy(&instruction->distance, code + reader.at - 4, 4);
	return 0;
}
