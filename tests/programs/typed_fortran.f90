! Arrays whose names and types are known, in the places where Fortran programs keep them.
!
! One thread fills them all. Then each thread updates its own part of all but `table`, which all read.
! The argument is the number of steps.
module ocean
  implicit none
  type :: probe
    real(8) :: depth
    integer :: readings
  end type
  real(8), allocatable :: salt(:), heat(:)
  type(probe), allocatable :: probes(:)
contains
  ! It is named like a wrapper, and is none.
  subroutine ocean_alloc(n)
    integer, intent(in) :: n
    allocate (salt(n), heat(n + 1), probes(n/100))
    salt = 1d0
    heat = 2d0
    probes = probe(0d0, 0)
  end subroutine
end module

subroutine stir(n, values)
  implicit none
  integer, intent(in) :: n
  real(8), intent(inout) :: values(n)
  integer :: i
  !$omp parallel do schedule(static)
  do i = 1, n, 8
    values(i) = values(i) + 1d0
  end do
end subroutine

program typed_fortran
  use ocean
  implicit none
  integer, parameter :: n = 2000003, m = 1048576
  real(8), allocatable :: field(:), table(:)
  real(8) :: east(n), west(n + 4), scratch(500009)
  common /winds/ east, west
  integer :: i, step, steps
  character(16) :: word

  call get_command_argument(1, word)
  read (word, *) steps
  call ocean_alloc(100003)
  allocate (field(n), table(0:m - 1))
  field = 1d0
  table = 2d0
  east = 3d0
  west = 4d0
  scratch = 5d0

  do step = 1, steps
    !$omp parallel do schedule(static)
    do i = 1, n, 8
      field(i) = field(i) + table(iand(ishft(int(i + step, 8)*2654435761_8, -7), int(m - 1, 8)))
    end do
    call stir(n, east)
    call stir(n, west)
    call stir(500009, scratch)
  end do
  print *, field(1), east(1), west(1), scratch(1), salt(1)
end program
