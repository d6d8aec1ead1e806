# setenv NAME=VALUE...: keeps these for run, in commands.sh. If they were exported
# now, a name such as PATH or one of our own would change what this script does.
#
# Each entry is kept whole in a numbered variable. These are exported, which takes
# them to a job's supervisor without showing them on a command line. _to_export
# and _to_env hold references to them, for eval, and _carriers the names to unset.
# shellcheck disable=SC2089,SC2090 # the quotes are meant for eval
setenv() {
	_count=0 _to_export='' _to_env='' _carriers='_to_export _to_env _carriers'
	for _entry; do
		_count=$((_count + 1))
		export "_env$_count=$_entry"
		_carriers="$_carriers _env$_count"
		case ${_entry%%=*} in
		# bash or dash would refuse these or change their values, so env must set them.
		_ | BASHOPTS | BASHPID | BASH_* | DIRSTACK | EPOCHREALTIME | EPOCHSECONDS | EUID | FUNCNAME | GROUPS | \
			HISTCMD | LINENO | OPTIND | PIPESTATUS | PPID | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID)
			_to_env="$_to_env \"\$_env$_count\""
			;;
		*) _to_export="$_to_export \"\$_env$_count\"" ;;
		esac
	done
	export _to_export _to_env _carriers
}
