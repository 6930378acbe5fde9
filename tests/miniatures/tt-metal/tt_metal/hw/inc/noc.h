#define NOCS 2
