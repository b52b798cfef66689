module demo

go 1.27
