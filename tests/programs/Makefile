# Builds the tests' programs and the examples into $(OUT).
OUT ?= ../../target/programs
FLAGS = -g -pthread -Wall -Wextra -Werror -I../../include -I../../examples
# Unoptimised, so that every call that a hazard makes is really made.
PLAIN = $(FLAGS) -O0 -fno-builtin
HEADERS = $(wildcard *.h hazards/*.h ../../include/*.h ../../examples/*.h)

# Each source file gives a program of its name. The names that follow those are other builds, with rules below.
names = $(basename $(notdir $(wildcard $(1))))
ORDINARY = $(call names,*.c *.cpp *.rs *.f90 ../../examples/*.c ../../examples/*.cpp) shares_native annotated_no_pie mpich_ranks
HAZARDS = $(call names,hazards/*.c hazards/*.cpp) static_program cgo linked_jemalloc linked_tcmalloc linked_mimalloc
HAZARD_LIBRARIES = $(call names,hazards/lib/*.c hazards/lib/*.cpp) second_plugin
PROGRAMS = $(ORDINARY) $(HAZARDS:%=hazards/%) $(HAZARD_LIBRARIES:%=hazards/lib/lib%.so)

all: $(addprefix $(OUT)/,$(PROGRAMS))
$(addprefix $(OUT)/,$(PROGRAMS)): $(HEADERS) Makefile | $(OUT)/hazards/lib
$(OUT)/hazards/lib:
	mkdir -p $@

$(OUT)/hazards/lib/lib%.so: hazards/lib/%.c
	$(CC) $(PLAIN) -shared -fPIC -o $@ $<
$(OUT)/hazards/lib/lib%.so: hazards/lib/%.cpp
	$(CXX) $(PLAIN) -shared -fPIC -o $@ $<
$(OUT)/hazards/lib/libsecond_plugin.so: hazards/lib/plugin.c
	$(CC) $(PLAIN) -shared -fPIC -DSECOND -o $@ $<
$(OUT)/hazards/%: hazards/%.c
	$(CC) $(PLAIN) -o $@ $< -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/lib' $(LIBRARIES)
$(OUT)/hazards/%: hazards/%.cpp
	$(CXX) $(PLAIN) -o $@ $<
$(OUT)/hazards/early_dlsym: $(OUT)/hazards/lib/libearly.so
$(OUT)/hazards/early_dlsym: private LIBRARIES = -L$(OUT)/hazards/lib -learly
$(OUT)/hazards/sanitized: private LIBRARIES = -fsanitize=address
$(OUT)/hazards/linked_%: hazards/new_forms.cpp
	$(CXX) $(PLAIN) -o $@ $< -Wl,--no-as-needed -l:$(SONAME_$*)
SONAME_jemalloc = libjemalloc.so.2
SONAME_tcmalloc = libtcmalloc_minimal.so.4
SONAME_mimalloc = $(notdir $(firstword $(wildcard /usr/lib/*/libmimalloc.so.?)))
$(OUT)/hazards/static_program: busy.c
	$(CC) $(FLAGS) -O2 -static -o $@ $<
$(OUT)/hazards/cgo: hazards/cgo.go
	GOCACHE=$(abspath $(OUT))/go-cache go build -buildvcs=false -o $@ $<

$(OUT)/mpi_ranks: mpi_ranks.c
	mpicc.openmpi $(FLAGS) -O2 -o $@ $<
$(OUT)/mpich_ranks: mpi_ranks.c
	mpicc.mpich $(FLAGS) -O2 -o $@ $<
$(OUT)/pitfalls $(OUT)/parallel_blocks: $(OUT)/%: %.c
	$(CC) $(FLAGS) -O2 -fopenmp -o $@ $<
$(OUT)/shares_native: shares.c
	$(CC) $(FLAGS) -O3 -march=native -o $@ $<
$(OUT)/annotated_no_pie: annotated.c
	$(CC) $(FLAGS) -O2 -fno-pie -no-pie -o $@ $<
$(OUT)/%: %.c
	$(CC) $(FLAGS) -O2 -o $@ $<
$(OUT)/%: %.cpp
	$(CXX) $(FLAGS) -O2 -o $@ $<
$(OUT)/%: %.f90
	gfortran -g -O2 -fopenmp -Wall -Wextra -Werror -J$(OUT) -o $@ $<
$(OUT)/%: %.rs
	MAKEFLAGS= rustc -g -O -D warnings -o $@ $<
$(OUT)/%: ../../examples/%.c
	$(CC) $(FLAGS) -O2 -o $@ $<
$(OUT)/%: ../../examples/%.cpp
	$(CXX) $(FLAGS) -O2 -fopenmp -o $@ $<
