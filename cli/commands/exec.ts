import { once } from 'node:events';
import { Command } from 'commander';
import { CommandLine } from '../../core/protocol/exec.ts';
import { messageOf } from '../../core/util/log.ts';
import { callForLines } from '../client/cluster.ts';
import { type Manner, runSession } from '../exec/session.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

/** As with `docker run`, this tells a failure to run the command from the command's own. */
const NOT_RUN = 125;
/** What a shell reports of a program whose reader has gone. */
const BROKEN_PIPE = 141;

const TARGET = 'SERVICE, SERVICE.SLOT or a task';

export function execCommand(): Command {
  return withClusterOptions(new Command('exec'))
    .description("run a command in a task's container; of a service's tasks, in the first that is running")
    .usage('[options] <target> -- <command...>')
    .argument('<target>', TARGET)
    .argument('[command...]', 'the program and its arguments, with no shell; with -i, sh unless given')
    .option('-i, --interactive', 'pass standard input to the command')
    .option('-t, --tty', 'give the command a terminal')
    .action(async (target: string, words: string[], manner: Manner, command: Command) => {
      if (words.length === 0 && !manner.interactive) command.error("error: missing required argument 'command'");
      for (const stream of [process.stdout, process.stderr]) stream.on('error', () => process.exit(BROKEN_PIPE));
      const show = async ({ Task, Among = 1, Stdout, Stderr, Error: error }: CommandLine): Promise<void> => {
        if (error !== undefined) throw new Error(error);
        if (Among > 1) console.error(`starling: in ${Task}, one of ${Among} running tasks`);
        await write(process.stdout, Stdout);
        await write(process.stderr, Stderr);
      };
      const run = async (): Promise<number> =>
        manner.interactive || manner.tty
          ? runSession(await clusterOf(command), target, words.length > 0 ? words : ['sh'], manner)
          : converse(command, 'exec', { Target: target, Command: words }, show);
      process.exitCode = await run().catch((error) => {
        console.error(`error: ${messageOf(error)}`);
        return NOT_RUN;
      });
    });
}

export function signalCommand(): Command {
  return withClusterOptions(new Command('signal'))
    .description('send a signal to a task, or to every running task of a service')
    .argument('<target>', TARGET)
    .argument('<signal>', 'a name such as SIGHUP, or a number')
    .action(async (target: string, signal: string, _flags: object, command: Command) => {
      const show = async ({ Task, Error: error }: CommandLine): Promise<void> => {
        if (error !== undefined) console.error(`error: ${Task}: ${error}`);
        else if (Task !== undefined) console.log(Task);
      };
      process.exitCode = await converse(command, 'signal', { Target: target, Signal: signal }, show);
    });
}

/** Gives the exit code. The call is never repeated, since it may have taken effect. */
async function converse(
  command: Command,
  route: 'exec' | 'signal',
  body: object,
  show: (line: CommandLine) => Promise<void>,
): Promise<number> {
  const cluster = await clusterOf(command);
  for await (const line of callForLines(cluster, { method: 'POST', path: `/starling/${route}`, body }, CommandLine)) {
    if (line.ExitCode !== undefined) return line.ExitCode;
    await show(line);
  }
  throw new Error('The reply broke off, so the outcome is not known.');
}

async function write(stream: NodeJS.WriteStream, base64: string | undefined): Promise<void> {
  if (base64 && !stream.write(Buffer.from(base64, 'base64'))) await once(stream, 'drain');
}
