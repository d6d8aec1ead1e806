# run PROGRAM ARG...: becomes the program, with the variables that setenv has kept.
run() {
	# env also starts a program whose name begins with a dash: the exec of bash would
	# take that for an option, and the exec of dash does not know "--".
	if [ "${_to_env-}" ] || [ "${1#-}" != "$1" ]; then
		# env would take a name with "=" for one more variable.
		case $1 in *=*) set -- "$(command -v nice)" -n 0 "$@" ;; esac
		eval "set -- \"\$(command -v env)\" -- $_to_env \"\$@\""
	fi
	eval "set -- ${_to_export-} -- \"\$@\"; unset _carriers ${_carriers-}"
	# From here on no variable is read, since any of them may be the caller's.
	while [ "$1" != -- ]; do
		# bash would warn of a locale that is not installed.
		export "${1?}" 2>/dev/null
		shift
	done
	shift
	exec "$@"
}
