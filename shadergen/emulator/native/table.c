// A hash table from a few words to a number. 0 means that a key is absent.
#include "machine.h"

typedef struct TableEntry {
    Key key;
    u32 value;
} Entry;

static Entry *place_of(const Table *table, const Key *key) {
    u64 hash = 0;
    for (u32 n = 0; n < KEY_WORDS; n++) hash = (hash + key->words[n]) * 0x9E3779B97F4A7C15u;
    for (u32 at = hash >> 32;; at++) {
        Entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->value || !memcmp(&entry->key, key, sizeof *key)) return entry;
    }
}

static void grow(Machine *m, Table *table) {
    Table old = *table;
    if (old.capacity >= 1u << 30) longjmp(m->failure, OUT_OF_MEMORY);
    table->capacity = larger(2 * old.capacity, 32);
    table->entries = allocate_zeros(m, table->capacity * sizeof(Entry));
    for (u32 n = 0; n < old.capacity; n++)
        if (old.entries[n].value) *place_of(table, &old.entries[n].key) = old.entries[n];
}

// The caller gives a new entry its value before it uses the table again.
u32 *table_entry(Machine *m, Table *table, Key key) {
    if (2 * table->count >= table->capacity) grow(m, table);
    Entry *entry = place_of(table, &key);
    if (!entry->value) {
        entry->key = key;
        table->count++;
    }
    return &entry->value;
}

u32 table_value(const Table *table, Key key) { return table->count ? place_of(table, &key)->value : 0; }

void empty_table(Table *table) {
    if (table->count) memset(table->entries, 0, table->capacity * sizeof(Entry));
    table->count = 0;
}
