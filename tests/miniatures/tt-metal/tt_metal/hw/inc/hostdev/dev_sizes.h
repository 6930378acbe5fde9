#pragma once

constexpr int word_size = 4;
