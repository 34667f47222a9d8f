cmake_minimum_required(VERSION 3.16)
project(my_ops VERSION 1.0.0)
set(vendor_name acme)
add_subdirectory(halve)
