import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BadTemplate, expandContainer, expandPayload } from '../../core/template/task-templates.ts';

const FACTS = {
  service: { id: 'sid', name: 'web', labels: { tier: 'front', 'a.b': 'é' } },
  node: { id: 'nid', Hostname: 'n1', Platform: { Architecture: 'x86_64', OS: 'linux' } },
  task: { id: 'tid', name: 'web.2.tid', slot: 2 },
};
const expand = (Hostname: string) => expandContainer({ Hostname }, FACTS).Hostname;

test.each([
  ['{{.Service.Name}}-{{.Task.Slot}}@{{.Node.Platform.OS}}', 'web-2@linux'],
  ['{{.Node.Platform}} {{.Service.Labels}}', '{x86_64 linux} map[a.b:é tier:front]'],
  ['{{index .Service.Labels "a.b"}}|{{index .Service.Labels "none"}}|', 'é||'],
  ['à \n{{- 1 -}} \t b {{-1}}{{/* }} */}} {{- /* c */ -}} !', 'à1b -1!'],
  ['{{if eq .Task.Slot "1"}}a{{else if eq .Task.Slot "3" "2"}}b{{else}}c{{end}}', 'b'],
  ['{{with .Node}}{{.Hostname}}{{$.Task.ID}}{{end}}{{with ""}}x{{else}}y{{end}}', 'n1tidy'],
  ['{{range $k, $v := .Service.Labels}}{{$k}}={{$v}};{{end}}', 'a.b=é;tier=front;'],
  ['{{range $i := 9}}{{if eq $i 1}}{{continue}}{{end}}{{if gt . 3}}{{break}}{{end}}{{$i}}{{end}}', '023'],
  ['{{$x := 1}}{{if true}}{{$x = 2}}{{$x := 3}}{{end}}{{$x}}', '2'],
  ['{{.Task.Slot | printf "%s-%03s" .Service.Name}}', 'web-002'],
  ['{{printf "%03d|%-4s|%.2s|%q|%x|%5v|%%" -7 "é" "abc" "a\\"\\n" "hi" true}}', '-07|é   |ab|"a\\"\\n"|6869| true|%'],
  ['{{printf "%d %s" .Task.Slot}} {{printf "" 1}}', '%!d(string=2) %!s(MISSING) %!(EXTRA int=1)'],
  ['{{len "é"}} {{index "a" 0}} {{slice .Task.Name 0 3}} {{(.Node).ID}} {{0x10}} {{010}}', '2 97 web nid 16 8'],
  ['{{or "" "b" .Missing}} {{and 0 .Missing}} {{not ""}} {{"z" | or ""}}', 'b 0 true z'],
  ['{{print 1 2 "a" 3}} {{join "-" "a" `}}`}} {{"\\u00e9\\x41"}}', '1 2a3 a-}} éA'],
  ['{{html "<a&\'>"}} {{urlquery "a b/é"}} {{js "<\'="}}', "&lt;a&amp;&#39;&gt; a+b%2F%C3%A9 \\u003C\\'\\u003D"],
])('%s', (template, expected) => expect(expand(template)).toBe(expected));

test.each([
  ['{{.Service.Nope}}', /no such field in struct: "Nope"/],
  ['{{.constructor}}', /no such field/],
  ['{{toString}}', /function not defined/],
  ['{{secret "a"}}', /function not defined/],
  ['a\n\n{{.Task.ID', /line 3: unclosed action/],
  ['{{if 1}}', /no {{end}}/],
  ['{{end}}', /no block/],
  ['{{if 1}}{{$a := 1}}{{end}}{{$a}}', /undefined variable/],
  ['{{eq .Task.Slot 1}}', /cannot compare string with int/],
  ['{{slice "a" 2}}', /out of range/],
  ['{{1.5}}', /whole numbers/],
  ['{{range 99999999999}}{{end}}', /more than 500000 steps/],
  ['{{$a := "x"}}{{range 99}}{{$a = print $a $a}}{{end}}', /longer than|steps/],
  ['{{printf "%999999999999d" 1}}', /longer than/],
  [`{{${'('.repeat(101)}}}`, /nested more than 100/],
])('%s is refused', (template, message) => expect(() => expand(template)).toThrow(message));

test('only the fields that Swarm expands are expanded', () => {
  const spec = (text: string) => ({
    Args: ['{{.Task.ID}}'],
    Env: [`{{A}}=${text}=${text}`, 'BARE'],
    Mounts: [
      { Source: text, Target: text, VolumeOptions: { Labels: { a: text }, DriverConfig: { Options: { b: text } } } },
    ],
  });
  expect(expandContainer(spec('{{.Task.ID}}'), FACTS)).toEqual(spec('tid'));
  const global = { ...FACTS, task: { ...FACTS.task, slot: undefined } };
  expect(expandContainer({ Hostname: '{{.Task.Slot}}' }, global).Hostname).toBe('nid');
});

const payload = (kind: 'secret' | 'config', text: string, secret: Uint8Array = Buffer.from('hush')) =>
  expandPayload({ kind, name: 'x', data: Buffer.from(text) }, FACTS, {
    secret: (target) => (target === 's' ? Buffer.from(secret) : undefined),
    config: () => undefined,
    env: [],
  });

test('an error quotes neither a secret template nor a secret that was read', () => {
  expect(() => payload('secret', '{{hush}}')).toThrow(/line 1: function not defined$/);
  expect(() => payload('config', '{{config (secret "s")}}')).toThrow(/no config with that target$/);
  expect(() => payload('config', '{{secret "t"}}')).toThrow(/no secret with that target: "t"/);
});

test('any bytes pass through a template unharmed', () => {
  const property = fc.property(fc.uint8Array(), (bytes) =>
    payload('config', '{{secret "s" | printf "%s"}}', bytes).equals(bytes),
  );
  fc.assert(property, { seed: 1 });
});

test('any text survives being quoted as a literal', () => {
  const property = fc.property(
    fc.string({ unit: 'grapheme' }),
    (text) => expand(`<{{${JSON.stringify(text)}}}>`) === `<${text}>`,
  );
  fc.assert(property, { seed: 1 });
});

test('any run of tokens either expands or is refused as a bad template', () => {
  const words = '{{ }} - if else end range with break $ $a := = , | ( ) . .Task .Service.Labels "a" " ` \\ /* */ 2 nil';
  const token = fc.constantFrom(...`${words} printf "%5d" index slice len eq and join`.split(' '));
  const action = fc.array(token, { minLength: 1, maxLength: 4 }).map((tokens) => `{{${tokens.join(' ')}}}`);
  const outcomes = new Set<string>();
  const property = fc.property(fc.array(action, { minLength: 1, maxLength: 3 }), (actions) => {
    try {
      outcomes.add(typeof expand(actions.join('x')));
    } catch (error) {
      expect(error).toBeInstanceOf(BadTemplate);
      outcomes.add('refused');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 1500 });
  expect([...outcomes].sort()).toEqual(['refused', 'string']);
});
