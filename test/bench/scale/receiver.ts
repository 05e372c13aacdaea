import { LONG_POLL_MS, type QueueReceiver } from '../../../agent/session/mailbox.ts';
import type { QueueAccess } from '../../../core/protocol/agent.ts';
import type { Connections } from './connections.ts';

/** The calls of the SQS client, which is too slow for thousands of nodes to share a core. */
export function receiver(pool: Connections, { url: QueueUrl, credentials }: QueueAccess): QueueReceiver {
  const call = async (action: string, input: object, signal: AbortSignal) => {
    const headers = { 'x-amz-target': `AmazonSQS.${action}`, 'x-amz-security-token': credentials.sessionToken };
    const reply = await pool.send('/', {
      method: 'POST',
      headers,
      body: JSON.stringify({ QueueUrl, ...input }),
      signal,
    });
    if (!reply.ok) throw new Error(await reply.text());
    return JSON.parse(await reply.text());
  };
  return {
    async receive(signal) {
      const poll = { MaxNumberOfMessages: 10, WaitTimeSeconds: LONG_POLL_MS / 1000 };
      const { Messages = [] } = await call('ReceiveMessage', poll, signal);
      return Messages.map(({ Body, ReceiptHandle }) => ({ body: Body, receipt: ReceiptHandle }));
    },
    async acknowledge(receipts, signal) {
      const Entries = receipts.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));
      await call('DeleteMessageBatch', { Entries }, signal);
    },
  };
}
