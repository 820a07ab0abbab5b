// Runs in the browser: an MCP Apps host on the official bridge. `callGateway` comes from the test.
import { AppBridge, PostMessageTransport } from '@modelcontextprotocol/ext-apps/app-bridge';

globalThis.showWidget = async ({ html, args, result, theme }) => {
  const frame = document.body.appendChild(document.createElement('iframe'));
  frame.sandbox = 'allow-scripts';
  frame.style = 'width: 100%; border: 0';

  const bridge = new AppBridge(null, { name: 'host', version: '1' }, { serverTools: {} }, { hostContext: { theme } });
  bridge.oncalltool = (params) => globalThis.callGateway(params);
  bridge.onsizechange = ({ height }) => {
    frame.height = height;
  };
  bridge.oninitialized = async () => {
    await bridge.sendToolInput({ arguments: args });
    await bridge.sendToolResult(result);
  };
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html;
  globalThis.bridge = bridge;
};
