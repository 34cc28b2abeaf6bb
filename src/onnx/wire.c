// Protobuf's wire format: tags, varints and lengths, each checked against the end of its message.
#include "onnx/wire.h"

#include <string.h>

#include "base/pages.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "weights are used where they lie in the file, which is little-endian"
#endif

enum {
    TYPE_MASK = 7
};

static bool stop(hone_wire *wire, hone_wire_fault fault) {
    wire->fault = fault;
    return false;
}

static bool read_varint(hone_wire *wire, uint64_t *bits) {
    *bits = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (wire->at == wire->size)
            return stop(wire, HONE_WIRE_CUT);
        uint8_t byte = wire->data[wire->at++];
        *bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return stop(wire, HONE_WIRE_MALFORMED);
}

// One touch can bring in 2 MB of a file that was just written, so hopping from header to header would make
// all of it resident, faster than a budget's watcher could drop it.
static void drop_pages_passed(hone_bytes skipped) {
    if ((uintptr_t)skipped.data % HONE_PAGES_STEP + skipped.size >= HONE_PAGES_STEP)
        hone_pages_drop_around(skipped.data);
}

static bool read_bytes(hone_wire *wire, uint64_t size, hone_bytes *bytes) {
    if (size > wire->size - wire->at)
        return stop(wire, HONE_WIRE_CUT);
    *bytes = (hone_bytes){wire->data + wire->at, (size_t)size};
    wire->at += bytes->size;
    drop_pages_passed(*bytes);
    return true;
}

static bool read_number(hone_wire *wire, uint32_t type, uint64_t *bits) {
    if (type == HONE_WIRE_VARINT)
        return read_varint(wire, bits);
    if (type != HONE_WIRE_FIXED32 && type != HONE_WIRE_FIXED64)
        return stop(wire, HONE_WIRE_MALFORMED);
    hone_bytes bytes;
    if (!read_bytes(wire, type == HONE_WIRE_FIXED32 ? 4 : 8, &bytes))
        return false;
    *bits = 0;
    memcpy(bits, bytes.data, bytes.size);
    return true;
}

hone_wire hone_wire_open(hone_bytes message) {
    return (hone_wire){.data = message.data, .size = message.size};
}

bool hone_wire_next(hone_wire *wire, hone_wire_field *field) {
    *field = (hone_wire_field){0};
    uint64_t tag;
    if (wire->fault || wire->at == wire->size || !read_varint(wire, &tag))
        return false;
    if (tag <= TYPE_MASK || tag > UINT32_MAX)
        return stop(wire, HONE_WIRE_MALFORMED);
    field->tag = (uint32_t)tag;
    if ((tag & TYPE_MASK) != HONE_WIRE_BYTES)
        return read_number(wire, field->tag & TYPE_MASK, &field->bits);
    return read_varint(wire, &field->bits) && read_bytes(wire, field->bits, &field->bytes);
}

hone_status *hone_wire_status(const hone_wire *wire, const char *what) {
    if (!wire->fault)
        return NULL;
    return hone_error(HONE_INVALID_MODEL, "the file is damaged: %s is not valid protobuf", what);
}

hone_status *hone_wire_find(hone_bytes message, uint32_t tag, const char *what, hone_wire_field *out) {
    *out = (hone_wire_field){0};
    hone_wire wire = hone_wire_open(message);
    for (hone_wire_field field; hone_wire_next(&wire, &field);) {
        if (field.tag == tag)
            *out = field;
    }
    return hone_wire_status(&wire, what);
}

hone_wire_numbers hone_wire_numbers_open(hone_bytes message, uint32_t tag) {
    return (hone_wire_numbers){.message = hone_wire_open(message), .tag = tag};
}

bool hone_wire_numbers_next(hone_wire_numbers *numbers, uint64_t *bits) {
    uint32_t packed_tag = (numbers->tag & ~(uint32_t)TYPE_MASK) | HONE_WIRE_BYTES;
    while (numbers->packed.at == numbers->packed.size) {
        hone_wire_field field;
        if (!hone_wire_next(&numbers->message, &field))
            return false;
        if (field.tag == numbers->tag) {
            *bits = field.bits;
            return true;
        }
        if (field.tag == packed_tag)
            numbers->packed = hone_wire_open(field.bytes);
    }
    return read_number(&numbers->packed, numbers->tag & TYPE_MASK, bits) ||
           stop(&numbers->message, HONE_WIRE_MALFORMED);
}

hone_status *hone_wire_numbers_count(hone_bytes message, uint32_t tag, const char *what, size_t *count) {
    *count = 0;
    hone_wire_numbers numbers = hone_wire_numbers_open(message, tag);
    for (uint64_t bits; hone_wire_numbers_next(&numbers, &bits);)
        ++*count;
    return hone_wire_status(&numbers.message, what);
}

float hone_wire_float(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float number;
    memcpy(&number, &low, sizeof number);
    return number;
}
