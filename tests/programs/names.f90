! A module procedure and an external one, each called a known number of times.
module solver
contains
  subroutine sweep(total)
    integer :: total
    call bump(total)
    call bump(total)
  end subroutine
end module

subroutine bump(total)
  integer :: total
  total = total + 1
end subroutine

program driver
  use solver
  integer :: total = 0
  call sweep(total)
  print *, total
end program
