/* Finds the functions that this library stands in for. It stands in for dlsym too, and older programs have no libdl. */
#include "loader.h"
#include <link.h>
#include <stdint.h>

#ifdef __GLIBC__
#pragma weak _r_debug
#define FIRST_LIBRARY _r_debug.r_map
#else
extern ElfW(Dyn) _DYNAMIC[];
extern struct r_debug *_dl_debug_addr;
#define FIRST_LIBRARY _dl_debug_addr->r_map
#endif

enum { NOT_THE_DEFAULT_VERSION = 0x8000 };

static const struct link_map *own_library(void) {
    const struct link_map *library = FIRST_LIBRARY;
    while (library && library->l_ld != _DYNAMIC) library = library->l_next;
    return library;
}

static const void *dynamic_table(const struct link_map *library, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag) continue;
        /* The loader relocates the entries only where they are writable. */
        ElfW(Addr) address = entry->d_un.d_ptr;
        return (const void *)(address < library->l_addr ? address + library->l_addr : address);
    }
    return NULL;
}

static uint32_t gnu_hash(const char *name) {
    uint32_t hash = 5381;
    for (; *name; name++) hash = hash * 33 + (unsigned char)*name;
    return hash;
}

static void *definition_in(const struct link_map *library, const char *name) {
    const uint32_t *header = dynamic_table(library, DT_GNU_HASH);
    if (!header || header[0] == 0) return NULL;
    const uint32_t bucket_count = header[0], first_hashed = header[1], filter_words = header[2];
    const uint32_t *buckets = (const uint32_t *)((const ElfW(Addr) *)(header + 4) + filter_words);
    const uint32_t *chain = buckets + bucket_count;
    const ElfW(Sym) *symbols = dynamic_table(library, DT_SYMTAB);
    const ElfW(Half) *versions = dynamic_table(library, DT_VERSYM);
    const char *names = dynamic_table(library, DT_STRTAB);

    for (uint32_t index = buckets[gnu_hash(name) % bucket_count]; index != 0; index++) {
        const ElfW(Sym) *symbol = &symbols[index];
        int is_function = symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
        int is_default = !versions || !(versions[index] & NOT_THE_DEFAULT_VERSION);
        if (is_function && is_default && is_equal(names + symbol->st_name, name)) {
            return (void *)(library->l_addr + symbol->st_value);
        }
        int ends_bucket = chain[index - first_hashed] & 1;
        if (ends_bucket) break;
    }
    return NULL;
}

void *next_definition(const char *name) {
    for (const struct link_map *library = own_library()->l_next; library; library = library->l_next) {
        void *definition = definition_in(library, name);
        if (definition) return definition;
    }
    return NULL;
}

/* An object's dynamic section lies after its code, and before the next object. */
void *definition_beside(const void *address, const char *name) {
    const struct link_map *nearest = NULL;
    for (const struct link_map *library = FIRST_LIBRARY; library; library = library->l_next) {
        if ((const void *)library->l_ld > address && (!nearest || library->l_ld < nearest->l_ld)) nearest = library;
    }
    return nearest ? definition_in(nearest, name) : NULL;
}

int is_own_file_readable(void) { return try_to_read(own_library()->l_name) == 0; }
