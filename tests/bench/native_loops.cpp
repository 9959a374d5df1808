// The loops that watching_native.py times. Usage: loops LOOP STEPS RESULT_FILE
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

// Twenty steps that each blur a picture and add noise to it.
double render() {
    std::mt19937 engine(1);
    std::normal_distribution<float> noise;
    std::vector<float> picture(3 * 512 * 512);
    for (int step = 0; step < 20; step++) {
        for (size_t at = 1; at < picture.size(); at++) {
            picture[at] = std::tanh(picture[at] + picture[at - 1]) + noise(engine);
        }
    }
    return picture.back();
}

int main(int, char** arguments) {
    std::string loop = arguments[1];
    long steps = std::stol(arguments[2]);
    std::mt19937 engine;
    double sum = 0;
    auto start = std::chrono::steady_clock::now();
    if (loop == "render") sum = render();
    if (loop == "seeding") while (steps--) sum += std::mt19937(steps)();
    if (loop == "draw") while (steps--) sum += engine();
    if (loop == "call") while (steps--) sum += getppid();
    std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::ofstream(arguments[3]) << took.count();
    std::cout << sum;
}
