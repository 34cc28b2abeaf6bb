// Memory that a file stands behind. The system can take such pages back and read them again later, so they
// cannot get the process killed, and dropping them never changes what they hold. Any thread may call these.
#ifndef HONE_BASE_PAGES_H
#define HONE_BASE_PAGES_H

#include "base/text.h"

// How much of a large block to go through between drops.
#define HONE_PAGES_STEP ((size_t)8 << 20)

// For a mapping that is read-only or shared. It must be forgotten before it is unmapped.
void hone_pages_note(hone_bytes mapping);
void hone_pages_forget(hone_bytes mapping);
bool hone_pages_noted(const void *address);

// Take pages out of the process's resident memory: those of the bytes, if they are in a noted mapping, or
// all.
void hone_pages_drop(hone_bytes bytes);
void hone_pages_drop_all(void);

// Those of the whole mapping that holds the address. A look at a few bytes can bring in megabytes beside
// them.
void hone_pages_drop_around(const void *address);

// The folder if it can be written to, and otherwise, or for NULL, the system's place for large temporary
// files.
const char *hone_pages_folder(const char *folder);

// Zeroed memory in a nameless file in the folder, already noted. NULL, with errno, if there is no room.
void *hone_pages_create(const char *folder, size_t bytes);
void hone_pages_destroy(hone_bytes mapping);

#endif
