/* What Debian's libgcc_s takes from glibc, so that it can stand in for Alpine's in a musl host. */
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>

struct found { uintptr_t flags, start, end, map, unwind_index; };
struct search { uintptr_t address; struct found *found; };

int cpu_model[8] __asm__("__cpu_model");
void read_cpu_model(void) __asm__("__cpu_indicator_init");
int find_object(uintptr_t address, struct found *found) __asm__("_dl_find_object");

void read_cpu_model(void) {}

static int look(struct dl_phdr_info *object, size_t size, void *data) {
  struct search *search = data;
  int is_it = 0;
  (void)size;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
    uintptr_t start = object->dlpi_addr + part->p_vaddr;
    is_it |= part->p_type == PT_LOAD && search->address - start < part->p_memsz;
    if (is_it && part->p_type == PT_GNU_EH_FRAME) search->found->unwind_index = start;
  }
  return is_it;
}

int find_object(uintptr_t address, struct found *found) {
  *found = (struct found){0};
  return dl_iterate_phdr(look, &(struct search){address, found}) ? 0 : -1;
}
