#include "measure/runner/runner.h"

int main(void) {
    Error err;
    return (int)runner_serve(&err);
}
