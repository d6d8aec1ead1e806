# run NAME ARG...: becomes the program.
run() {
	# The exec of bash takes options, and that of dash does not take "--".
	case $1 in -*) exec env -- "$@" ;; esac
	exec "$@"
}
