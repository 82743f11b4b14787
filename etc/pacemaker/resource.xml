<!-- One subnet as a promotable clone. See docs/guide/pacemaker.md for how to load it. -->
<clone id="sm-rail0-clone">
  <meta_attributes id="sm-rail0-clone-meta">
    <nvpair id="sm-rail0-promotable" name="promotable" value="true"/>
  </meta_attributes>
  <primitive id="sm-rail0" class="ocf" provider="smwarden" type="smwarden">
    <instance_attributes id="sm-rail0-parameters">
      <nvpair id="sm-rail0-config" name="config" value="/etc/smwarden/rail0.yaml"/>
    </instance_attributes>
    <operations>
      <op id="sm-rail0-start" name="start" interval="0" timeout="60s"/>
      <op id="sm-rail0-stop" name="stop" interval="0" timeout="60s"/>
      <op id="sm-rail0-promote" name="promote" interval="0" timeout="300s"/>
      <op id="sm-rail0-demote" name="demote" interval="0" timeout="60s"/>
      <op id="sm-rail0-watch-master" name="monitor" role="Promoted" interval="2s" timeout="60s"/>
      <op id="sm-rail0-watch-standby" name="monitor" role="Unpromoted" interval="5s" timeout="60s"/>
    </operations>
  </primitive>
</clone>
