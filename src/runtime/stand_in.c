/* A shared library is linked against stand-ins for the system's libraries, which are built from this file. So
 * it can be linked where those are missing, and it loads on glibc 2.17 whichever version built it. The
 * stand-ins are not shipped: the library gets the real ones by their names.
 *
 * Linked against a newer glibc, it would demand that version's pow or pthread_create, and expect the thread
 * functions in libc.so.6, where they are only from 2.34 on. A stand-in has no symbol versions, so the library
 * demands none. A C compiler also links the real libc, and these functions are then found here first. */
#define STAND_IN(name)                                                                                       \
    void name(void);                                                                                         \
    void name(void) {                                                                                        \
    }

STAND_IN(pthread_create)
STAND_IN(pthread_getaffinity_np)
STAND_IN(pthread_join)
STAND_IN(pthread_once)
STAND_IN(pthread_sigmask)
