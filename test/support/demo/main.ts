import { createInterface } from 'node:readline';
import { Command, InvalidArgumentError } from 'commander';
import { messageOf } from '../../../core/util/log.ts';
import { assetsIn } from '../../../functions/dashboard/assets.ts';
import { startDemo } from './demo.ts';

function portOf(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65535) throw new InvalidArgumentError('Give a number up to 65535.');
  return Number(text);
}

const { port } = new Command('npm run demo --')
  .description('serve the dashboard of a simulated cluster on this machine')
  .option('--port <port>', 'where to listen; 0 takes any free port', portOf, 2380)
  .parse()
  .opts();

try {
  console.error('Starting a simulated cluster.');
  const demo = await startDemo({ port, assets: assetsIn('dist/ui') });
  const printLink = async (): Promise<void> => console.log(await demo.signInLink());
  console.error('\nThe demo is up. This link signs one browser in. Enter prints another, and Ctrl-C stops.\n');
  await printLink();
  createInterface({ input: process.stdin }).on('line', printLink);
} catch (error) {
  console.error(`error: ${messageOf(error).replace('--listen', '--port')}`);
  process.exit(1);
}
