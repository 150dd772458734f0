# A program that reads a line of text with a PaddleOCR recogniser:
#
#   cmake -S examples/cmake -B ocr-build -DMODEL=rec.onnx
#   cmake --build ocr-build
#   ocr-build/read_text input_0.pb characters.txt
cmake_minimum_required(VERSION 3.20)
project(read_text C)

set(MODEL "" CACHE FILEPATH "The recogniser's ONNX file")
set(SHAPE "" CACHE STRING "A fixed shape for its input, such as x=1x3x48x320; optional")
set(DATABASE "" CACHE FILEPATH "Records from tuning it; optional")
if(NOT MODEL)
  message(FATAL_ERROR "Name the recogniser with -DMODEL=FILE.onnx")
endif()

find_package(TensorTuned REQUIRED)
tuned_add_model(model MODEL "${MODEL}" SHAPES "${SHAPE}" DATABASE "${DATABASE}")

add_executable(read_text read_text.c)
target_link_libraries(read_text PRIVATE model)
