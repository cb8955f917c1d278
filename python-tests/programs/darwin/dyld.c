/* Stands for dyld, and moves into the shared cache as that does. Everything is mapped and bound already. */
#include "dyld.h"

__attribute__((noinline)) void lldb_image_notifier(int mode, int count, struct image_info *images) {
    __asm__ volatile("" : : "r"(mode), "r"(count), "r"(images) : "memory");
}

extern char _mh_dylib_header;

__attribute__((section("__DATA,__all_image_info"))) struct all_image_infos dyld_all_image_infos = {
    .version = 17, .notification = lldb_image_notifier, .dyld_header = &_mh_dylib_header, .self = &dyld_all_image_infos};

void start(void) {
    if (BOOT->cached_infos != &dyld_all_image_infos) {
        BOOT->infos = BOOT->cached_infos;
        lldb_image_notifier(MOVED, 1, 0);
        BOOT->cached_start();
    }
    dyld_all_image_infos.images = BOOT->images;
    dyld_all_image_infos.count = 2;
    lldb_image_notifier(ADDING, 2, BOOT->images);
    BOOT->main(1, 0);
    __builtin_trap();
}
