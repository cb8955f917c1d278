/* What the stand-ins for dyld and libSystem share with mach_process.py. */
enum { ADDING = 0, MOVED = 3 };

struct image_info {
    void *header;
    const char *path;
    long modified;
};

/* The start of dyld_all_image_infos. */
struct all_image_infos {
    int version, count;
    struct image_info *images;
    void (*notification)(int mode, int count, struct image_info *images);
    long flags;
    void *dyld_header;
    long unused[8];
    struct all_image_infos *self;
    long rest[32];
};

struct boot {
    /* What the kernel would answer to TASK_DYLD_INFO. */
    struct all_image_infos *infos;
    /* The copy of dyld in the shared cache. */
    struct all_image_infos *cached_infos;
    void (*cached_start)(void);
    int (*main)(int, char **);
    /* The executable, libSystem, and the plugin. */
    struct image_info images[3];
};

#define BOOT ((struct boot *)0x20000000)
#define SPECIFIC_DATA "0x20010000"
