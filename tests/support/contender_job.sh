# The job of contender.py. One that finds LEDGER.linger stays, and writes that it is alive, until LEDGER.FENCE is deleted.
note() { echo "$1 $CRONWARD_FENCE $CRONWARD_SLOT $MINUTE $HOST $PPID" >> "$LEDGER"; }
note start
if [ -e "$LEDGER.linger" ] && mv "$LEDGER.linger" "$LEDGER.$CRONWARD_FENCE"; then
    while [ -e "$LEDGER.$CRONWARD_FENCE" ]; do note alive; sleep 0.02; done
fi
note end
