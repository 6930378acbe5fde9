constexpr int routes = 4;
