! Fortran: two arrays from one ALLOCATE, an array of a derived type, a module's array, and a member of a COMMON block.
module field
  implicit none
  integer(8), parameter :: n = 2**22
  integer(8) :: pressure(0:n - 1)
  type cell
    integer(8) :: owner, flux, rest(14)
  end type
end module

program arrays
  use field
  implicit none
  integer(8), allocatable :: east(:), west(:)
  type(cell), allocatable :: cells(:)
  integer(8) :: spare(64), history(0:n - 1), at
  common /archive/ spare, history
  character(*), parameter :: names(5) = [character(20) :: 'east', 'west', 'cells', 'field::pressure', 'history']
  real, parameter :: shares(5) = [0.3, 0.1, 0.25, 0.2, 0.15]
  real(8) :: spent(5), start, now
  integer :: round, turn, step

  allocate(east(0:n - 1), west(0:n - 1))
  allocate(cells(0:n / 16 - 1))
  east = command_argument_count()
  west = 2
  cells%flux = 2
  pressure = 2
  history = 2
  spent = 0
  at = 1
  do round = 1, 8
    do turn = 1, 5
      call cpu_time(start)
      do
        do step = 1, 5000
          at = iand(at * 1664525 + 1013904223, n - 1)
          select case (turn)
          case (1); at = at + east(at)
          case (2); at = at + west(at)
          case (3); at = at + cells(at / 16)%flux
          case (4); at = at + pressure(at)
          case (5); at = at + history(at)
          end select
        end do
        call cpu_time(now)
        if (now - start >= shares(turn) / 8) exit
      end do
      spent(turn) = spent(turn) + now - start
    end do
  end do
  print '(a, 1x, a, 1x, f6.4)', ('truth', trim(names(turn)), spent(turn) / sum(spent), turn = 1, 5)
  print '(a, 1x, i0)', 'ended', at
end program
