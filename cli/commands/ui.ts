import { spawn } from 'node:child_process';
import { Command } from 'commander';
import { certificateAdvice, signInLink } from '../client/sign-in-link.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';

export function uiCommand(): Command {
  return withClusterOptions(new Command('ui'))
    .description('open the dashboard, signed in')
    .option('--no-open', 'only print the link')
    .action(async ({ open }: { open: boolean }, command: Command) => {
      const { url, minutes, fingerprint } = await signInLink(await clusterOf(command));
      console.error(`This link signs one browser in with your rights, within ${minutes} minutes:`);
      console.log(url);
      if (fingerprint) console.error(`\n${certificateAdvice(fingerprint)}`);
      if (open) openBrowser(url);
    });
}

/** The link has been printed, so a machine with no browser needs no error. */
function openBrowser(url: string): void {
  const isMac = process.platform === 'darwin';
  // With no display, xdg-open would spend the link on a text browser.
  if (!isMac && !process.env.DISPLAY && !process.env.WAYLAND_DISPLAY) return;
  spawn(isMac ? 'open' : 'xdg-open', [url], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}
