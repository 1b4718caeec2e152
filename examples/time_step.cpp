// An OpenMP time-stepping code. `resize` fills each of its thirty fields from one thread, which puts them all on that
// thread's node, though each thread then works on its own part. With --fixed, the threads do the filling, and the
// pages are kept small: a huge page is larger than a field, and would go whole to one node.
#undef _GNU_SOURCE
#include "example.h"

#include <omp.h>
#include <sys/prctl.h>
#include <vector>

constexpr size_t CELLS = 120000;

// Leaves new elements alone, so that `resize` touches no page.
template <class T> struct Uninitialised : std::allocator<T> {
    template <class U> struct rebind { using other = Uninitialised<U>; };
    void construct(T *) {}
};

template <class Field> struct Mesh {
    Field position_x, position_y, position_z, velocity_x, velocity_y, velocity_z;
    Field acceleration_x, acceleration_y, acceleration_z, force_x, force_y, force_z;
    Field strain_x, strain_y, strain_z, stress_x, stress_y, stress_z;
    Field mass, volume, density, energy, pressure, viscosity;
    Field sound_speed, temperature, entropy, length, divergence, damage;

    Mesh() {
        position_x.resize(CELLS);
        position_y.resize(CELLS);
        position_z.resize(CELLS);
        velocity_x.resize(CELLS);
        velocity_y.resize(CELLS);
        velocity_z.resize(CELLS);
        acceleration_x.resize(CELLS);
        acceleration_y.resize(CELLS);
        acceleration_z.resize(CELLS);
        force_x.resize(CELLS);
        force_y.resize(CELLS);
        force_z.resize(CELLS);
        strain_x.resize(CELLS);
        strain_y.resize(CELLS);
        strain_z.resize(CELLS);
        stress_x.resize(CELLS);
        stress_y.resize(CELLS);
        stress_z.resize(CELLS);
        mass.resize(CELLS);
        volume.resize(CELLS);
        density.resize(CELLS);
        energy.resize(CELLS);
        pressure.resize(CELLS);
        viscosity.resize(CELLS);
        sound_speed.resize(CELLS);
        temperature.resize(CELLS);
        entropy.resize(CELLS);
        length.resize(CELLS);
        divergence.resize(CELLS);
        damage.resize(CELLS);
    }

    std::vector<Field *> fields() {
        return {&position_x, &position_y, &position_z, &velocity_x, &velocity_y, &velocity_z,
                &acceleration_x, &acceleration_y, &acceleration_z, &force_x, &force_y, &force_z,
                &strain_x, &strain_y, &strain_z, &stress_x, &stress_y, &stress_z,
                &mass, &volume, &density, &energy, &pressure, &viscosity,
                &sound_speed, &temperature, &entropy, &length, &divergence, &damage};
    }
};

template <class T> T *Allocate(size_t count) { return static_cast<T *>(malloc(count * sizeof(T))); }

template <class Field> static void step(const std::vector<Field *> &fields) {
    double *gradient = Allocate<double>(CELLS);
    double *flux = Allocate<double>(CELLS);
#pragma omp parallel
    for (Field *field : fields) {
        double *values = field->data();
#pragma omp for schedule(static) nowait
        for (size_t i = 0; i < CELLS; i++) {
            gradient[i] = values[i] * 0.5;
            flux[i] = gradient[i] + 1;
        }
#pragma omp for schedule(static) nowait
        for (size_t i = 0; i < CELLS; i++) values[i] = values[i] * 0.25 + flux[i];
    }
    free(flux);
    free(gradient);
}

template <class Field> static void simulate() {
    Mesh<Field> mesh;
    std::vector<Field *> fields = mesh.fields();
    // This looks like a parallel first touch, but a plain `resize` has been there already.
    for (Field *field : fields) {
#pragma omp parallel for schedule(static)
        for (size_t i = 0; i < CELLS; i++) (*field)[i] = 1;
    }
    // An emulated machine manages two steps in this time, which is too few to show who uses what.
    const int least_steps = 12;
    const double until = cpu_seconds() + 1.5 * time_scale();
    for (int done = 0; done < least_steps || cpu_seconds() < until; done++) step(fields);
}

int main(int argc, char **argv) {
    bool fixed = wants_fixed_form(argc, argv);
    omp_set_num_threads(SOCKETS);
    run_on_socket(0);
#pragma omp parallel
    run_on_socket(omp_get_thread_num());

    if (fixed) {
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
        simulate<std::vector<double, Uninitialised<double>>>();
    } else {
        simulate<std::vector<double>>();
    }
}
