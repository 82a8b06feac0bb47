#include "filters.h"

#include <gtest/gtest.h>

TEST(Blur, KeepsAFlatImage) {
    EXPECT_FLOAT_EQ(apply("blur", Image(512, 0.5f)).pixels.back(), 0.5f);
}

TEST(Invert, MakesWhiteBlack) {
    EXPECT_FLOAT_EQ(apply("invert", Image(512, 1)).pixels.back(), 0);
}

TEST(Image, IsSquare) {
    EXPECT_EQ(Image(3, 0).pixels.size(), 9u);
}
