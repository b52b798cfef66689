# bash completion for curfew. The options come from --help, and the names from the running curfew.
_curfew() {
	local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} candidates=
	local before=" ${COMP_WORDS[*]:1:COMP_CWORD-1} "
	if [[ $before == *" -- "* || $previous == -c || $previous == --config || $previous == --env-file ]]; then
		: # File names.
	elif [[ $current == -* ]]; then
		candidates=$(curfew --help | grep -oE -- '--[a-z][a-z-]+' | awk '!seen[$0]++')
	elif [[ $before =~ \ (status|start|stop|restart|signal|health|logs|attach|--as)\  ]]; then
		candidates=$(curfew status 2>/dev/null | awk 'NR > 1 && $1 ~ /^[A-Za-z0-9_.:-]+$/ { print $1 }')
	else
		candidates='run check plan drill status health explain logs attach start stop restart signal reload'
	fi
	mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$current")
}
complete -o default -F _curfew curfew
