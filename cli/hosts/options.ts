import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../core/util/log.ts';
import { timeoutOf } from '../options/deploy.ts';
import { withClusterOptions } from '../options/options.ts';
import { checkDestination } from './ssh.ts';

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** What every command that logs in to hosts has. */
export function withHosts(command: Command): Command {
  return withClusterOptions(command)
    .argument('<hosts...>', 'each as USER@HOST, ssh://USER@HOST:PORT or a name that ssh knows', destinations)
    .option('-F, --ssh-config <file>', "ssh's configuration, in place of your own")
    .option('-o, --ssh-option <name=value>', 'an option for ssh, such as Port=2222; may be repeated', repeated);
}

export function nodeMirrorOption(): Option {
  return new Option('--node-mirror <url>', 'where to download Node, in place of https://nodejs.org/dist')
    .env('STARLING_NODE_MIRROR')
    .argParser(webAddress);
}

export function withAgentSource(command: Command): Command {
  return command
    .option('--agent <dir>', 'a folder from "host build-agent" to install; repeat it for each processor', repeated)
    .addOption(nodeMirrorOption())
    .addOption(waitOption('how long to wait for each node', 60_000, '1m'));
}

export function waitOption(description: string, ms: number, shown: string): Option {
  return new Option('--timeout <duration>', description).argParser(timeoutOf).default(ms, shown);
}

export function label(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ''] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? [];
  if (key === undefined) throw new InvalidArgumentError('Give KEY=VALUE, such as disk=ssd.');
  return { ...earlier, [key]: value };
}

export function webAddress(text: string): string {
  if (/^https?:\/\//.test(text) && URL.canParse(text)) return new URL(text).href;
  throw new InvalidArgumentError('Give a URL that starts with https://.');
}

function destinations(text: string, earlier: string[] = []): string[] {
  try {
    checkDestination(text);
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
  return earlier.includes(text) ? earlier : [...earlier, text];
}
