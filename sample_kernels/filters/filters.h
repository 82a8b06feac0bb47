#pragma once
#include <vector>

struct Image {
    Image(int side, float value) : side(side), pixels(side * side, value) {}
    int side;
    std::vector<float> pixels;
};

// Runs the kernel of that name from filters.cl. Throws std::runtime_error if OpenCL fails.
Image apply(const char *filter, Image image);
