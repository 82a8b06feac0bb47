/* The side of a square work-group. */
#define TILE 16
