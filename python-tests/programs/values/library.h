// What a library and the program that uses it share. Only the library defines these classes' members.
struct Secret;

struct Widget {
    Widget();
    virtual ~Widget();
    virtual int weight() const;
    int size;
};

extern int copied;
extern thread_local int in_library;
Secret *make_secret();
Widget *make_widget();
int library_work();
Widget *make_hidden();

inline int &per_thread() {
    static thread_local int count = 1;
    return count;
}

inline int &tally() {
    static int count;
    return count; // tally
}
