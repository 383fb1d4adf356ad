#compdef weftctl weftd
compadd -- ${(f)"$($words[1] --words ${words[2,CURRENT-1]} 2>/dev/null)"} || _files
