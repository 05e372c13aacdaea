/** The agent's hidden command that runs a relay. It stands apart so that naming it loads nothing. */
export const RELAY_COMMAND = 'relay-port';
