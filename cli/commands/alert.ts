import { text } from 'node:stream/consumers';
import { Command } from 'commander';
import { z } from 'zod';
import { Attempt, WEBHOOKS_API, WebhookCreated, WebhookReply } from '../../core/protocol/alerts.ts';
import { call } from '../client/cluster.ts';
import { removeEach } from '../client/remove-each.ts';
import { clusterOf, withClusterOptions } from '../options/options.ts';
import { table } from '../terminal/table.ts';

const REFERENCE = 'a name, an ID or the start of an ID';

const inWords = ({ Delivered, Answer }: Attempt): string => `${Delivered ? 'delivered' : 'failed'}: ${Answer}`;

export function alertCommand(): Command {
  const alert = new Command('alert').description('manage the webhooks that are told when something goes wrong');

  withClusterOptions(alert.command('add'))
    .description('add a webhook and print its signing secret; it is never shown again')
    .argument('<name>', 'who or what it is for')
    .argument('<url>', "an https:// URL, or - to read it from standard input and keep it out of the shell's history")
    .action(async (Name: string, url: string, _flags: object, command: Command) => {
      const cluster = await clusterOf(command);
      const body = { Name, URL: (url === '-' ? await text(process.stdin) : url).trim() };
      console.log((await call(cluster, { method: 'POST', path: WEBHOOKS_API, body }, WebhookCreated)).Secret);
    });

  withClusterOptions(alert.command('ls').alias('list'))
    .description('list the webhooks, each with its last delivery or error')
    .action(async (_flags: object, command: Command) => {
      const webhooks = await call(await clusterOf(command), { path: WEBHOOKS_API }, z.array(WebhookReply));
      const rows = webhooks.map(({ Name, Host, Waiting, Dropped, Last }) => [
        Name,
        Host,
        `${Waiting}`,
        `${Dropped}`,
        ...(Last ? [Last.At, inWords(Last)] : ['never']),
      ]);
      console.log(table([['NAME', 'HOST', 'WAITING', 'DROPPED', 'LAST TRY', 'RESULT'], ...rows]));
    });

  withClusterOptions(alert.command('rm').alias('remove'))
    .description('remove webhooks')
    .argument('<webhook...>', REFERENCE)
    .action(async (references: string[], _flags: object, command: Command) =>
      removeEach(await clusterOf(command), WEBHOOKS_API, references),
    );

  withClusterOptions(alert.command('test'))
    .description("send a webhook a test message, and print the receiver's answer")
    .argument('<webhook>', REFERENCE)
    .action(async (reference: string, _flags: object, command: Command) => {
      const path = `${WEBHOOKS_API}/${encodeURIComponent(reference)}/test`;
      const attempt = await call(await clusterOf(command), { method: 'POST', path }, Attempt);
      if (!attempt.Delivered) throw new Error(`The message was not delivered: ${attempt.Answer}`);
      console.log(inWords(attempt));
    });

  return alert;
}
