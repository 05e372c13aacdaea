// The agent mostly waits, on every host, so it trades speed for memory. This is a module so that it runs before the
// rest are loaded: an executable with Node inside takes none of Node's own flags.
import { setFlagsFromString } from 'node:v8';

// The optimising compiler's code and working space take about 5 MB.
setFlagsFromString('--no-opt');
// A burst of tasks would otherwise enlarge the heap's nursery.
setFlagsFromString('--semi-space-growth-factor=1');
