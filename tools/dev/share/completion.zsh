#compdef weftctl weftd
# What follows `--` is another program's command line.
local dashes=$words[(i)--]
if ((dashes < CURRENT)); then
  shift $dashes words
  ((CURRENT -= dashes))
  _normal
else
  compadd -- ${(f)"$($words[1] --words ${words[2,CURRENT-1]} 2>/dev/null)"} || _files
fi
